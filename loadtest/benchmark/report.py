"""Writes the results: all of them as JSON, the tables as Markdown, and the plot."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from loadtest.benchmark.results import Results
from loadtest.benchmark.workload import CALLERS

FORMAT_VERSION = 1
ROW_HEADS = ("Server", "Setting", "Callers", "Texts/s", "p50 ms", "p99 ms", "MB", "Agreement")
FINDING_HEADS = ("Measure", "Result", "Goal", "Met")
COLOURS = {"glyphgate": "#0072b2", "Triton": "#009e73", "MLServer": "#d55e00"}


def write(results: Results, folder: Path) -> None:
    content = json.dumps({"format_version": FORMAT_VERSION, **asdict(results)}, indent=1)
    (folder / "results.json").write_text(content, encoding="utf-8")
    (folder / "results.md").write_text(markdown(results), encoding="utf-8")


def markdown(results: Results) -> str:
    parts = [
        "\n".join(f"- {key}: {value}" for key, value in results.setup.items()),
        _table(ROW_HEADS, (row.cells() for row in results.rows)),
        _table(FINDING_HEADS, (finding.cells() for finding in results.findings)),
    ]
    if results.trials:
        trials = (row.cells()[:6] for row in results.trials)
        parts += ["Settings tried:", _table(ROW_HEADS[:6], trials)]
    parts += [f"Failed:\n\n```\n{failure}\n```" for failure in results.failures]
    return "\n\n".join(parts) + "\n"


def _table(heads: tuple[str, ...], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))


def plot(results: Results, path: Path) -> None:
    """p99 against throughput, a line for each server through its numbers of callers."""
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    drawn = set()
    for server in dict.fromkeys(row.server for row in results.rows):
        rows = [row for callers in CALLERS if (row := results.row(server, callers))]
        if len(rows) < len(CALLERS):
            continue
        maker = server.partition(",")[0]
        style = "o--" if maker in drawn else "o-"
        drawn.add(maker)
        points = [(row.rate, row.p99_ms) for row in rows]
        axes.plot(*zip(*points, strict=True), style, color=COLOURS[maker], label=server, ms=4)
        for row, point in zip(rows, points, strict=True):
            note, colour = str(row.callers), COLOURS[maker]
            axes.annotate(note, point, (5, -3), textcoords="offset points", size=8, color=colour)
    if not drawn:
        return
    axes.set(xscale="log", yscale="log", xlabel="Texts a second", ylabel="p99 latency, ms")
    axes.set_title("Lower right is better; the numbers are callers", loc="left", size=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.tick_params(which="minor", left=False, bottom=False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plot"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
