"""Runs a function as a command whose errors are one line, and whose servers end with it."""

import signal
import sys
from collections.abc import Callable

import typer

from glyphgate.errors import GlyphgateError
from loadtest.processes import LoadTestError


def run_command(function: Callable[..., None], passes_flags_on: bool = False) -> None:
    # Servers have their own process groups, so only our `finally` clauses can stop them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(context_settings={"ignore_unknown_options": passes_flags_on})(function)
    try:
        app()
    except (GlyphgateError, LoadTestError, OSError) as error:
        sys.exit(f"error: {error}")
