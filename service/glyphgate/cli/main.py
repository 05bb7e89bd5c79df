"""Puts the commands together, and turns errors into one line.

Command modules import what is heavy inside their functions, so `--help` is quick and works
without the `export` extra.
"""

import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from pydantic import ValidationError

from glyphgate import __version__
from glyphgate.cli import (
    classify,
    compare,
    doctor,
    evaluate,
    explain,
    feedback,
    label,
    reopen,
    review,
    rules,
    serve,
    status,
)
from glyphgate.cli.help import Command, Group
from glyphgate.errors import GlyphgateError, describe_invalid
from glyphgate.files.output import NO_ROOM
from glyphgate_export.cli import COMMANDS as TRAINING_COMMANDS

_EXPORT_EXTRA = {"torch", "onnx", "sklearn", "scipy", "tensorboardX"}

app = typer.Typer(
    cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
_PANELS: dict[str, Sequence[Callable[..., None]]] = {
    "Call a model": (classify.classify, explain.explain),
    "Train a model": (label.label, *TRAINING_COMMANDS, evaluate.evaluate, compare.compare),
    "Run a server": (
        serve.serve,
        status.status,
        doctor.doctor,
        review.review,
        feedback.feedback,
        reopen.reopen,
    ),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(cls=Command, rich_help_panel=_panel)(_command)
app.add_typer(rules.rules, name="rules", rich_help_panel="Run a server")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"glyphgate {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Classify Chinese text, and know when not to trust the answer."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks Chinese
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="glyphgate")
    except GlyphgateError as error:
        sys.exit(f"error: {error}")
    except ValidationError as error:
        sys.exit(f"error: {describe_invalid(error)}")
    except ModuleNotFoundError as error:
        if error.name not in _EXPORT_EXTRA:
            raise
        sys.exit(
            f"error: this command needs {error.name}; in a clone, run make dev, or "
            'pip install ".[export]" in this environment'
        )
    except OSError as error:
        if error.errno in NO_ROOM and not error.filename:  # every file's writer names its file
            sys.exit(f"error: standard output cannot be written: {error.strerror}")
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
