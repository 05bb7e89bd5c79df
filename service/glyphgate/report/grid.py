"""A table that the terminal and a page both show. `templates/parts.html` has the page's form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Group
from rich.text import Text

from glyphgate.report.statistics import Estimate
from glyphgate.report.terminal import heading, table
from glyphgate.text.display import visible


class Figure(NamedTuple):
    value: str = "–"
    interval: str = ""


Cell = str | Figure


def percent(found: Estimate | None) -> Figure:
    if found is None:
        return Figure()
    return Figure(f"{found.value:.1%}", f"{found.low * 100:.1f}–{found.high * 100:.1f}")


def decimal(found: Estimate | None) -> Figure:
    if found is None:
        return Figure()
    return Figure(f"{found.value:.3f}", f"{found.low:.3f}–{found.high:.3f}")


@dataclass(frozen=True)
class Grid:
    """Cells may hold any text, since both forms escape it. Without rows, neither shows it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left: int = 1
    """How many columns, from the first, are aligned to the left."""

    def __rich__(self) -> Group:
        shown = table(*map(visible, self.header), left=self.left)
        for row in self.rows:
            shown.add_row(*map(_text, row))
        return Group(heading(visible(self.title)), shown) if self.rows else Group()


def _text(cell: Cell) -> Text:
    value, interval = (visible(cell), "") if isinstance(cell, str) else cell
    return Text.assemble(value, (f" {interval}".rstrip(), "dim"))
