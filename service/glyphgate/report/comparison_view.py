"""A comparison in the terminal and as a page."""

from pathlib import Path

from rich.console import Console, Group
from rich.text import Text

from glyphgate.report.comparison import Comparison
from glyphgate.report.grid import Cell, Grid, decimal, percent
from glyphgate.report.page import write_page
from glyphgate.text.display import excerpt, label_list


def print_comparison(report: Comparison, screen: Console) -> None:
    conclusion = Text(f"\n{_conclusion(report)}", "green" if report.passes else "red")
    screen.print(Group(_figures(report), _labels(report), _flips(report, 10, 34), conclusion))


def write_comparison(report: Comparison, path: Path) -> None:
    grids = _figures(report), _labels(report), _flips(report, None, 300)
    write_page(path, "comparison.html", report=report, conclusion=_conclusion(report), grids=grids)


def _conclusion(report: Comparison) -> str:
    if change := report.difference:
        verdict = "no different beyond chance" if report.verdict == "same" else report.verdict
        words = (
            f"The new model is {verdict}: its accuracy differs by {change.value * 100:+.1f} points "
            f"({change.low * 100:+.1f} to {change.high * 100:+.1f}). It mends {report.mended:,} "
            f"answers and breaks {report.broken:,}."
        )
    else:
        words = (
            f"They answer {percent(report.differing).value} of the texts differently. Without "
            "labels, nothing tells which is right."
        )
    for verb, labels in ("lost", report.labels_lost), ("gained", report.labels_gained):
        words += f" It {verb} labels: {label_list(labels)}." if labels else ""
    for breach in report.new.broken_promises:
        words += f" The new gate breaks its promise: {breach}."
    if report.accepts_far_fewer:
        old, new = (percent(side.accepted).value for side in (report.old, report.new))
        words += (
            f" The new gate accepts far fewer answers, {new} against {old}; if that is meant, "
            "lower --min-accepted."
        )
    return words


def _figures(report: Comparison) -> Grid:
    sides = report.old, report.new
    figures: dict[str, list[Cell]] = {
        "Bundle": [side.folder for side in sides],
        "Version": [side.version for side in sides],
        "Accuracy": [percent(side.accuracy) for side in sides],
        "Accepted": [percent(side.accepted) for side in sides],
        "Wrong if accepted": [percent(side.accepted_error) for side in sides],
        "Texts a second": [f"{side.texts_per_second:,.0f}" for side in sides],
    }
    if not report.difference:
        del figures["Accuracy"], figures["Wrong if accepted"]
    title = f"{report.rows:,} rows of {report.data}, with 95% intervals"
    return Grid(title, ["", "Old", "New"], [[name, *row] for name, row in figures.items()], left=3)


def _labels(report: Comparison) -> Grid:
    header = ["Label", "Old answers", "New answers", "Rows", "Old F1", "New F1"]
    rows = [
        [one.label, *(f"{count:,}" for count in (*one.answers, one.rows or 0))]
        + [decimal(own).value for own in one.f1]
        for one in report.labels
    ]
    shown = 6 if report.difference else 3
    return Grid("Labels", header[:shown], [row[:shown] for row in rows])


def _flips(report: Comparison, most: int | None, length: int) -> Grid:
    shown = 3 if report.difference else 2
    rows = []
    for one in report.flips[:most]:
        labels = (one.old, one.new, one.labels or ())[:shown]
        rows.append([one.place, *map(label_list, labels), excerpt(one.text, length)])
    header = ["Where", *["Old", "New", "True"][:shown], "Text"]
    return Grid("Texts that flipped", header, rows, left=5)
