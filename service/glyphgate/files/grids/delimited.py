"""CSV and TSV."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Literal

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnError, ColumnFinder
from glyphgate.files.columns.more_text import as_argument
from glyphgate.files.encoding import LONGEST_LINE, too_long
from glyphgate.files.grids.header import (
    ONE_COLUMN,
    Grid,
    find_grid,
    find_header,
    header_position,
    leading_keys,
    suggested_flags,
    usual_length,
    width,
)
from glyphgate.files.table import Row, Table, first_few, row_size

DELIMITERS = ",;\t|"
_MOST_CELLS = 200_000
_CSV = ",", ";", "|"  # files with other delimiters often quote nothing
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_Quoting = Literal["all", "some", "none"]
_ALL_QUOTED = re.compile(r'"[^"\t]*"(\t"[^"\t]*")+')
_MARKS = re.compile(r"[\x01-\x08\x1c-\x1f]|<[A-Za-z]+>|[!#-/:-@\[-`{-~]{2,}")
_USUAL_MARKS = re.compile(r"[,;].*|##|//|\*\*|[-_.!?]{2}|\.+")  # found in ordinary cells
_ANY_MARKS = re.compile(r"[<\[][A-Za-z]+[>\]]|(?:[^\w\s]|_)+| ")
_BAD_QUOTE = 'a quote is not closed where its cell ends; inside a quoted cell, write " as ""'


def read_delimited(lines: Iterator[str], finder: ColumnFinder, usual: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    first, given = first_few(lines, len), finder.options.cell_delimiter
    if hint := _EXCEL_HINT.fullmatch(first[0]):
        delimiter, first[0] = given or hint[1], "\n"
    else:
        delimiter = given or guess_delimiter(first, finder, usual)
    # Spaces after a delimiter belong to the cell, unless the header has them too.
    position = header_position(list(_split(first, delimiter, delimiter in DELIMITERS)), finder)
    unstripped = list(_split(first, delimiter, padded=False))[position : position + 1]
    padded = any(cell.startswith(" ") for row in unstripped for cell in row.cells[1:])
    quoting = "some" if delimiter in _CSV else _tsv_quoting(first, delimiter)

    rows = _split(chain(first, lines), delimiter, padded, quoting)
    head = first_few(rows, row_size)
    try:
        grid = find_grid(head, finder)
    except ColumnError as error:
        if given or find_header(head, finder):
            raise
        widths = [cells for row in head if (cells := width(row.cells))]
        lacks_labels = finder.labelled and 2 * widths.count(1) > len(widths)
        if odd := odd_delimiter(first) or (_any_delimiter(first) if lacks_labels else ""):
            raise ColumnError(
                f"the lines look like columns parted by {odd!r}; give "
                f"{flags_for(first, odd, finder, is_guessed=False)}"
            ) from error
        if lacks_labels:
            raise ColumnError(ONE_COLUMN) from error
        raise
    data = head[grid.start :]
    shortest = min((len(row.cells) for row in data if width(row.cells)), default=0)
    longest = max(len(grid.columns), shortest)  # more where every row ends in a delimiter
    return Table(grid.columns, _fill(chain(data, rows), grid, delimiter, longest), delimiter)


def guess_delimiter(lines: Sequence[str], finder: ColumnFinder, usual: str) -> str:
    return max(usual + DELIMITERS, key=lambda one: _score(lines, one, finder))


def odd_delimiter(lines: Sequence[str]) -> str:
    """A run of marks that parts nearly every line alike, such as _!_. It serves only for advice."""
    filled = [line for line in lines if line.strip()]
    if all("\t" in line for line in filled):
        return ""
    for run in _regular_runs(filled, _MARKS):
        if run[0] == "<" or (run == run[::-1] and not _USUAL_MARKS.fullmatch(run)):
            return run
    return ""


def _any_delimiter(lines: Sequence[str]) -> str:
    """For lines that must hold a label, where even an ordinary mark is worth suggesting."""
    filled = [line.strip() for line in lines if line.strip()]
    inner = (run for run in _regular_runs(filled, _ANY_MARKS) if run in filled[0].strip(run))
    return max(inner, key=lambda run: (run != " ", len(run)), default="")


def _regular_runs(lines: Sequence[str], marks: re.Pattern[str]) -> Iterator[str]:
    """The runs of marks that the first line has, and nearly every line has equally often."""
    runs = Counter(run for line in lines for run in dict.fromkeys(marks.findall(line[:1000])))
    for run, _ in runs.most_common(10):
        [(times, alike)] = Counter(line.count(run) for line in lines).most_common(1)
        if run in lines[0] and times and 10 * alike >= 9 * len(lines):
            yield run


def flags_for(lines: Sequence[str], delimiter: str, finder: ColumnFinder, is_guessed: bool) -> str:
    """Those that read the lines as columns. `is_guessed`: the delimiter needs none."""
    rows = [line.rstrip("\n").split(delimiter) for line in lines if line.strip()]
    flag = f"--delimiter {as_argument(delimiter)}"
    if finder.text.candidates(rows[0]) and not finder.options.no_header:
        return flag
    return f"{flag} " * (not is_guessed) + suggested_flags(rows, finder.labelled)


def _score(lines: Sequence[str], delimiter: str, finder: ColumnFinder) -> tuple[bool, bool, int]:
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


def _tsv_quoting(lines: list[str], delimiter: str) -> _Quoting:
    """A writer that quotes cells doubles the quotes in them, so a lone one means no quoting."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if _ALL_QUOTED.fullmatch(first.replace(delimiter, "\t")):
        return "all"
    cells = [cell for row in _split(lines, delimiter, padded=False) for cell in row.cells]
    quoting = any('""' in line for line in lines) or any("\n" in c or delimiter in c for c in cells)
    return "none" if not quoting and any('"' in cell[1:] for cell in cells) else "some"


def _split(
    lines: Iterable[str], delimiter: str, padded: bool, quoting: _Quoting = "some"
) -> Iterator[Row]:
    """Rows of cells. A bad quote fails one line, and the lines after it are read again."""
    if len(delimiter) > 1 or delimiter in '" ':  # nobody quotes cells between these
        for number, line in enumerate(lines, 1):
            yield Row(f"row {number}", line.rstrip("\n").split(delimiter))
        return
    source, is_csv = iter(lines), delimiter in _CSV
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        size = 0
        while line := again.popleft() if again else next(source, ""):
            size = size + len(line) if taken else 0
            if size > 2 * LONGEST_LINE:  # an unclosed quote has failed its row by then
                raise too_long(f"the row at line {line_number}")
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
            if not is_csv and quoting == "some" and _are_whole_rows(taken, delimiter, row):
                raise csv.Error
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = start()
            # Many TSV files quote nothing, so there a stray quote is part of the text.
            cells = taken[0].rstrip("\n").split(delimiter)
            row = Row(place, cells, problem=_BAD_QUOTE if is_csv else "")
        if len(row.cells) > _MOST_CELLS:
            raise DataError(f"{place} is over the limit of {_MOST_CELLS:,} cells; shorten it")
        line_number += len(taken)
        taken.clear()
        yield row


def _are_whole_rows(lines: list[str], delimiter: str, row: Row) -> bool:
    """Two stray quotes make one valid cell out of all the rows between them."""
    least = max(len(row.cells) - 1, 1)
    return len(lines) > 1 and lines[0].count(delimiter) == lines[-1].count(delimiter) >= least


def _fill(rows: Iterator[Row], grid: Grid, delimiter: str, longest: int) -> Iterator[Row]:
    layout, labels, end = grid.layout, set(), len(grid.columns) - 1
    # Editors and scripts strip the tabs at a line's end.
    last, needed = layout.last, layout.last_needed if delimiter == "\t" else layout.last
    for row in rows:
        cells = row.cells
        if not width(cells) or cells == grid.header:
            continue
        if grid.open_ended and len(cells) > len(grid.columns):
            cells[end:] = [delimiter.join(cells[end : width(cells)])]
        elif needed < len(cells) <= last:
            cells += [""] * (last + 1 - len(cells))
        too_many = len(cells) > longest or width(cells) > len(grid.columns)
        if not row.problem and (too_many or len(cells) <= last):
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
    return len(lines) > 1 and all(
        len(end) == len(cells) and end[label].strip() in labels for end in ends
    )
