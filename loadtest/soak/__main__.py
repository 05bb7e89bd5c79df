"""The soak's command. See docs/performance.md."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from glyphgate.files import read_texts
from loadtest.command import run_command
from loadtest.soak import phases
from loadtest.soak.mix import make_calls
from loadtest.texts import Texts

FORMAT_VERSION = 2


def soak(
    corpus: Annotated[Path | None, typer.Argument(help="Texts; by default, built-in ones.")] = None,
    minutes: Annotated[float, typer.Option(min=0.5, help="How long the load lasts.")] = 10,
    workers: Annotated[int, typer.Option(min=1, help="The server's front ends.")] = 1,
    model: Annotated[Path, typer.Option(help="A bundle.", show_default=False)] = EXAMPLE_BUNDLE,
    out: Annotated[Path, typer.Option(help="The results' file.")] = Path("build/soak.json"),
) -> None:
    """Offer a new server twice its capacity. Exits with 1 unless every check holds."""
    calls = make_calls(Texts(read_texts([corpus]) if corpus else (), seed=0))
    out.parent.mkdir(parents=True, exist_ok=True)
    outcome = phases.soak(model, calls, minutes * 60, workers)
    checks = list(outcome.checks())
    for held, figures in checks:
        print("ok    " if held else "FAILED", figures)
    saved = {"format_version": FORMAT_VERSION, "checks": checks, **asdict(outcome)}
    out.write_text(json.dumps(saved, indent=1), encoding="utf-8")
    raise typer.Exit(0 if all(held for held, _ in checks) else 1)


if __name__ == "__main__":
    run_command(soak)
