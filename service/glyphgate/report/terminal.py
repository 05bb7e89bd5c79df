"""A terminal in which a text or a label is never taken for markup."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from glyphgate.text.display import json_text

LOG_SECONDS = 30


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(value: object, indent: int | None = None) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.buffer.write(f"{json_text(value, indent)}\n".encode())
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar(
    title: str, total: int | None, messages: Console | None = None, wanted: bool = True
) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances it. Where there is no terminal, it logs a line now and then.

    What `messages` prints stands above the bar.
    """
    messages = messages or console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    hidden = not (wanted and messages.is_terminal)
    with Progress(
        *columns, console=messages, transient=True, redirect_stdout=False, disable=hidden
    ) as bar:
        task, done = bar.add_task(title, total=total), 0
        began = logged = time.monotonic()

        def advance(count: int) -> None:
            nonlocal done, logged
            bar.advance(task, count)
            done, now = done + count, time.monotonic()
            if wanted and hidden and total and done and now - logged >= LOG_SECONDS:
                logged, left = now, timedelta(seconds=round((now - began) * (total / done - 1)))
                messages.print(f"{title}: {done:,} of {total:,}; {left} left")

        yield advance


def table(*headers: str, left: int = 1) -> Table:
    """Figures stand to the right, after `left` columns of text."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        grid.add_column(header, justify="left" if position < left else "right", overflow="fold")
    return grid


def heading(title: str) -> Text:
    return Text(f"\n{title}", "bold cyan")
