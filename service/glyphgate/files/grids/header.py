"""Names the columns of a grid of cells: by its header, under any title, or else by number."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from glyphgate.files.columns import ColumnError, ColumnFinder, Layout
from glyphgate.files.formulas import as_written
from glyphgate.files.table import FileOptions, Row, listed

ID = re.compile(r"(?a:(?=[a-zA-Z_-]*[0-9])[\w-]+)")
ONE_COLUMN = (
    "has only one column, so no labels; put a tab before each label, or name what stands there "
    "with --delimiter"
)


class Grid(NamedTuple):
    columns: list[str]
    header: list[str] | None
    """Files that were joined repeat it. A lone cell is never taken for such a repeat."""
    start: int
    """How many rows stand before the data."""
    layout: Layout
    open_ended: bool = False
    """The last column is the text, and runs to the row's end whatever delimiters it holds."""


class Header(NamedTuple):
    score: tuple[bool, int]
    """Whether it names a label column, and its width."""
    position: int


def width(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last one that is filled."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return end


def find_header(head: Sequence[Row], finder: ColumnFinder) -> Header | None:
    """The likeliest of the rows that name a text column.

    Rows above it are passed over, so a data cell that happens to say "text" must not count: a
    header also names a label column, follows a blank row, or is wider than all above it.
    """
    if finder.options.no_header:
        return None
    found, widest, previous = [], 0, 0
    for position, row in enumerate(head):
        own = width(row.cells)
        if finder.text.candidates(row.cells):
            has_label = finder.label.is_among(row.cells)
            under_title = not previous and sum(width(one.cells) > 0 for one in head[:position]) <= 3
            if has_label or own > widest or under_title:
                found.append(Header((has_label, own), position))
        widest, previous = max(widest, own), own
    return max(found, key=lambda header: header.score, default=None)


def header_position(head: Sequence[Row], finder: ColumnFinder) -> int:
    """Without a header, the first of the widest rows: the one that an error should quote."""
    if header := find_header(head, finder):
        return header.position
    return max(range(len(head)), key=lambda position: min(width(head[position].cells), 2))


def find_grid(head: Sequence[Row], finder: ColumnFinder) -> Grid:
    if finder.options.no_header:
        return _numbered(head, finder)
    position = header_position(head, finder)
    names, rows = head[position].cells, [row.cells for row in head[position + 1 :]]
    finder.look_over(names, [cells for cells in rows if cells != names])
    by_number = bool(re.fullmatch(r"\d[\d,]*-?", finder.text.chosen or ""))
    try:
        layout = finder.find(names)
    except ColumnError as error:
        if not by_number and (finder.text.candidates(names) or finder.label.candidates(names)):
            raise
        flags = suggested_flags([names, *rows], finder.labelled)
        cause, otherwise, remedy = str(error).partition("; name it with ")
        raise ColumnError(
            f"{cause}; if that row is data and not a header, give {flags}"
            + (f". Otherwise name the column with {remedy}" if otherwise else "")
        ) from error
    if by_number and not all(name.isdecimal() for name in names if name):
        finder.warnings.append(
            f"{head[position].place} is read as the header; if --text-column counts columns, "
            "give --no-header"
        )
    columns = list(map(as_written, names) if layout.guarded else names)
    return Grid(columns, names if len(names) > 1 else None, position + 1, layout)


def _numbered(head: Sequence[Row], finder: ColumnFinder) -> Grid:
    rows = [row.cells for row in head if width(row.cells)]
    text, label, length = finder.text, finder.label, usual_length(rows)
    if to_end := re.fullmatch(r"((?:\d+,)*([1-9][0-9]?))-", text.chosen or ""):
        text.chosen, length = to_end[1], int(to_end[2])
    elif (
        text.chosen == str(start := leading_keys(rows) + 1)
        and _is_ragged(rows)
        and 1 < start < length
    ):
        finder.warnings.append(
            f"the rows differ in length, and only column {start} is read as the text; if the "
            f"text runs to the end of the line, give --text-column {start}-"
        )
    names = [str(number) for number in range(1, length + 1)]
    usual = ColumnFinder(FileOptions(), labelled=True)
    if rows and usual.text.candidates(rows[0]) and usual.label.candidates(rows[0]):
        finder.warnings.append(f"{listed(rows[0])} looks like a header; --no-header makes it data")

    if text.chosen is None or (finder.labelled and label.chosen is None):
        likely = _likely_columns(rows)
        if len(likely) > 2:
            raise ColumnError(
                f"has {len(names)} columns; choose by number, from 1, such as "
                f"{suggested_flags(rows, finder.labelled)}"
            )
        free = [name for name in likely if name not in text.wanted(names) + label.wanted(names)]
        if len(free) == 2 and text.chosen is None:
            finder.warnings.append(
                f"column {free[0]} is taken for the text; otherwise give --text-column {free[1]}"
            )
        text.chosen = text.chosen or (free.pop(0) if free else "1")
        if finder.labelled and not (label.chosen or free):
            raise ColumnError(ONE_COLUMN)
        label.chosen = label.chosen or next(iter(free), None)
    finder.look_over(names, rows)
    layout = finder.find(names)
    return Grid(names, None, 0, layout, open_ended=length - 1 in layout.texts)


def usual_length(rows: Sequence[Sequence[str]]) -> int:
    """How many cells most rows have, of those that have several."""
    lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(lengths, key=lengths.__getitem__, default=1)


def are_keys(cells: Sequence[str]) -> bool:
    """Whether a column holds ids or labels, and not texts."""
    values = {cell.strip() for cell in cells}
    repeat = len(cells) > 3 and 2 * len(values) <= len(cells)
    return repeat or (len(cells) > 1 and all(map(ID.fullmatch, values)))


def leading_keys(rows: Sequence[Sequence[str]]) -> int:
    """How many columns of ids or labels stand before the rest."""
    columns = zip(*(cells[:-1] for cells in rows if len(cells) > 1), strict=False)
    return sum(1 for _ in takewhile(are_keys, columns))


def _is_ragged(rows: Sequence[Sequence[str]]) -> bool:
    return len({len(cells) for cells in rows if len(cells) > 1}) > 1


def _open_text_column(rows: Sequence[Sequence[str]]) -> int | None:
    """The number of a last column whose texts hold the delimiter, as rows of many lengths show."""
    if not _is_ragged(rows) or are_keys([cells[-1] for cells in rows]):
        return None
    return keys + 1 if (keys := leading_keys(rows)) else None


def suggested_flags(rows: Sequence[Sequence[str]], labelled: bool) -> str:
    likely = _likely_columns(rows)
    if start := _open_text_column(rows):
        text = f"{start}-" if start < usual_length(rows) else str(start)
        likely = [text, *(at for at in likely if int(at) < start)]
    roles = ("text", "label")[: 1 + labelled]
    flags = (f"--{role}-column {at}" for role, at in zip(roles, likely, strict=False))
    return " ".join(["--no-header", *flags])


def _likely_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The filled columns' numbers: the likeliest text's, and then from the likeliest label's."""
    length = usual_length(rows)
    columns = list(zip(*(cells for cells in rows if len(cells) == length), strict=True))
    filled = {
        str(number): found
        for number, cells in enumerate(columns, 1)
        if (found := list(filter(None, map(str.strip, cells))))
    }
    values = {at: set(cells) for at, cells in filled.items()}
    if not values:
        return []
    words = [at for at in values if not all(map(ID.fullmatch, values[at]))] or list(values)
    # In bytes, so that a Chinese text outweighs an English label.
    sizes = {at: len("".join(values[at]).encode(errors="replace")) for at in words}
    # Keywords or remarks may say more than the text, but many rows have none.
    rivals = [at for at in words if 2 * sizes[at] >= max(sizes.values())]
    text = max(rivals, key=lambda at: (10 * len(filled[at]) >= 9 * len(columns[0]), sizes[at]))

    def unlike_labels(at: str) -> tuple[bool, bool, int, bool]:
        is_sparse = 2 * len(filled[at]) < len(columns[0])
        is_mark = len(values[at]) == 1 and not any(map(str.isalnum, filled[at][0]))
        return at != text, is_mark or is_sparse, len(values[at]), at not in words

    return sorted(values, key=unlike_labels)
