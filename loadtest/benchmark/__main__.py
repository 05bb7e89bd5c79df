"""The benchmark's command. See docs/performance.md."""

import os
import platform
import re
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import onnxruntime
import typer

from glyphgate.bundle.loading import EXAMPLE_BUNDLE, Bundle
from glyphgate.files import read_examples
from loadtest.benchmark.bench import Bench, Skipped
from loadtest.benchmark.environment import PeerEnvironment
from loadtest.benchmark.report import Report
from loadtest.benchmark.sections import SECTIONS
from loadtest.benchmark.workload import Workload
from loadtest.command import run_command

_NAMES = ", ".join(SECTIONS)


def _folder(meaning: str) -> object:
    return typer.Option(help=meaning, exists=True, file_okay=False, resolve_path=True)


def benchmark(
    corpus: Annotated[Path, typer.Argument(help="A labelled data file.")],
    only: Annotated[list[str] | None, typer.Option(help=f"One of {_NAMES}; repeat it.")] = None,
    model: Annotated[Path | None, _folder("A bundle; by default, the example.")] = None,
    bert: Annotated[Path | None, _folder("A transformers classifier, for `bert`.")] = None,
    bert_bundle: Annotated[Path | None, _folder("What `glyphgate export` made of it.")] = None,
    out: Annotated[Path, typer.Option(help="The results' file.")] = Path("build/benchmark.md"),
    peers: Annotated[Path, typer.Option(help="The peers' environment.")] = Path(".venv-peers"),
    turns: Annotated[int, typer.Option(min=1, help="Turns behind each row.")] = 5,
    seconds: Annotated[float, typer.Option(min=0, help="The least time of a turn.")] = 1.5,
    texts: Annotated[int | None, typer.Option(min=1, help="Use only this many texts.")] = None,
    rows: Annotated[int, typer.Option(min=10, help="The rows of `offline`.")] = 100_000,
) -> None:
    """Measure glyphgate beside its release, Triton and MLServer. Exits with 1 if a part fails."""
    if unknown := [name for name in only or () if name not in SECTIONS]:
        raise typer.BadParameter(f"{unknown[0]} is not one of {_NAMES}", param_hint="--only")
    workload = Workload(model or EXAMPLE_BUNDLE, read_examples([corpus]), turns, seconds)
    if texts:
        workload = replace(workload, examples=workload.sample(texts))
    bench = Bench(workload, Report(out), PeerEnvironment(peers.resolve()), bert, bert_bundle, rows)
    bench.report.write(_setup(workload, corpus))
    succeeded = [_run_section(bench, name) for name in only or SECTIONS]
    print(f"The results are in {out}", file=sys.stderr)
    raise typer.Exit(0 if all(succeeded) else 1)


def _run_section(bench: Bench, name: str) -> bool:
    bench.report.write(f"## {name}")
    began = time.monotonic()
    try:
        with bench.running:
            SECTIONS[name](bench)
    except Skipped as reason:
        bench.report.write(f"Skipped: {reason}")
    except Exception as error:  # whatever one section raises, the others are still measured
        bench.report.write(f"Failed:\n\n```\n{type(error).__name__}: {error}\n```")
        return False
    print(f"{name} took {time.monotonic() - began:.0f} s\n", file=sys.stderr)
    return True


def _setup(workload: Workload, corpus: Path) -> str:
    bundle, examples = Bundle.open(workload.bundle), workload.examples
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    length = statistics.mean(len(example.text) for example in examples)
    variables = (f"{key}={value}" for key, value in os.environ.items() if _is_ours(key))
    facts = {
        "Machine": f"{workload.cores} cores of {processor[1] if processor else platform.machine()}",
        "Software": f"Python {platform.python_version()}, ONNX Runtime {onnxruntime.__version__}",
        "Model": f"{bundle.manifest.name} {bundle.version}",
        "Corpus": f"{corpus.name}: {len(examples):,} texts, {length:.0f} characters on average",
        "Turns": f"{workload.turns} for each row, of at least {workload.seconds:g} s",
        "Server variables": ", ".join(variables) or "none",
    }
    return "\n".join(f"- {key}: {value}" for key, value in facts.items())


def _is_ours(variable: str) -> bool:
    return variable.startswith("GLYPHGATE_") and "KEY" not in variable


if __name__ == "__main__":
    run_command(benchmark)
