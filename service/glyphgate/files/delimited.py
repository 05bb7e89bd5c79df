"""CSV and TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Literal

from glyphgate.files.columns import ColumnFinder
from glyphgate.files.header import (
    Grid,
    find_grid,
    find_header,
    header_position,
    leading_keys,
    usual_length,
    width,
)
from glyphgate.files.table import HEAD_ROWS, Row, Table

DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_Quoting = Literal["all", "some", "none"]
_ALL_QUOTED = re.compile(r'"[^"\t]*"(\t"[^"\t]*")+')
_LONGEST_CELL = 2**24  # also how far an unclosed quote is followed
_BAD_QUOTE = 'a quote is not closed where its cell ends; inside a quoted cell, write " as ""'


def read_delimited(lines: Iterator[str], finder: ColumnFinder, usual: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    first = list(islice(lines, HEAD_ROWS))
    if hint := _EXCEL_HINT.fullmatch(first[0]):
        delimiter, first[0] = hint[1], "\n"
    else:
        delimiter = max(usual + DELIMITERS, key=lambda one: _score(first, one, finder))
    # Spaces after a delimiter belong to the cell, unless the header has them too.
    position = header_position(list(_split(first, delimiter, padded=True)), finder)
    unstripped = list(_split(first, delimiter, padded=False))[position : position + 1]
    padded = any(cell.startswith(" ") for row in unstripped for cell in row.cells[1:])
    quoting = _tsv_quoting(first) if delimiter == "\t" else "some"

    rows = _split(chain(first, lines), delimiter, padded, quoting)
    head = list(islice(rows, HEAD_ROWS))
    grid = find_grid(head, finder)
    data = head[grid.start :]
    shortest = min((len(row.cells) for row in data if width(row.cells)), default=0)
    longest = max(len(grid.columns), shortest)  # more where every row ends in a delimiter
    return Table(grid.columns, _fill(chain(data, rows), grid, delimiter, longest), delimiter)


def _score(lines: list[str], delimiter: str, finder: ColumnFinder) -> tuple[bool, bool, int]:
    rows = list(_split(lines, delimiter, padded=True))
    if header := find_header(rows, finder):
        return True, *header.score
    filled = [row.cells for row in rows if width(row.cells)]
    length = usual_length(filled)
    alike = sum(len(cells) == length > 1 for cells in filled)
    if 2 * alike >= len(filled):
        return False, False, alike
    # Texts in the last column may hold the delimiter any number of times.
    is_parted = 2 * sum(len(cells) > 1 for cells in filled) > len(filled)
    return False, False, int(is_parted and leading_keys(filled) > 0)


def _tsv_quoting(lines: list[str]) -> _Quoting:
    """A writer that quotes cells doubles the quotes in them, so a lone one means no quoting."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if _ALL_QUOTED.fullmatch(first):
        return "all"
    cells = [cell for row in _split(lines, "\t", padded=False) for cell in row.cells]
    quoting = any('""' in line for line in lines) or any("\n" in c or "\t" in c for c in cells)
    return "none" if not quoting and any('"' in cell[1:] for cell in cells) else "some"


def _split(
    lines: Iterable[str], delimiter: str, padded: bool, quoting: _Quoting = "some"
) -> Iterator[Row]:
    """Rows of cells. A bad quote fails one line, and the lines after it are read again."""
    source = iter(lines)
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, ""):
            taken.append(line)
            yield line

    def start() -> Iterator[list[str]]:
        return csv.reader(
            feed(),
            delimiter=delimiter,
            skipinitialspace=padded,
            strict=True,
            quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        )

    reader, line_number = start(), 1
    for number in count(1):
        place = f"row {number}" if number == line_number else f"row {number} (line {line_number})"
        try:
            row = Row(place, next(reader))
            if delimiter == "\t" and quoting == "some" and _are_whole_rows(taken, len(row.cells)):
                raise csv.Error
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = start()
            # Many TSV files quote nothing, so there a stray quote is part of the text.
            cells = taken[0].rstrip("\n").split(delimiter)
            row = Row(place, cells, problem="" if delimiter == "\t" else _BAD_QUOTE)
        line_number += len(taken)
        taken.clear()
        yield row


def _are_whole_rows(lines: list[str], cells: int) -> bool:
    """Two stray quotes make one valid cell out of all the rows between them."""
    return len(lines) > 1 and lines[0].count("\t") == lines[-1].count("\t") >= max(cells - 1, 1)


def _fill(rows: Iterator[Row], grid: Grid, delimiter: str, longest: int) -> Iterator[Row]:
    layout, labels = grid.layout, set()
    for row in rows:
        cells = row.cells
        if not width(cells) or cells == grid.header:
            continue
        if grid.open_ended and len(cells) > len(grid.columns):
            cells[layout.text :] = [delimiter.join(cells[layout.text : width(cells)])]
        too_many = len(cells) > longest or width(cells) > len(grid.columns)
        if not row.problem and (too_many or len(cells) <= layout.last):
            row.problem = (
                f"{'the header has' if grid.start else 'most rows have'} {len(grid.columns)} cells "
                f"and this row has {len(cells)}; put quotes around a text that holds "
                f"{repr(delimiter) if too_many else 'a line break'}"
            )
        if not row.problem:
            layout.fill(row, cells)
            if layout.label is not None:
                labels.add(cells[layout.label].strip())
                if "\n" in row.text and _holds_rows(cells, delimiter, layout.label, labels):
                    row.problem = f"its text holds other rows, so {_BAD_QUOTE}"
        yield row


def _holds_rows(cells: list[str], delimiter: str, label: int, labels: set[str]) -> bool:
    """Texts often hold commas, so in CSV only labels in their places show stray quotes."""
    lines = delimiter.join(cells).split("\n")
    ends = [line.split(delimiter) for line in (lines[0], lines[-1])]
    return all(len(end) == len(cells) and end[label].strip() in labels for end in ends)
