"""Excel workbooks."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, time
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.escape import unescape
from openpyxl.writer.excel import ExcelWriter

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnFinder
from glyphgate.files.formulas import guarded
from glyphgate.files.grids.header import Grid, find_grid, find_header, width
from glyphgate.files.grids.workbook_archive import Archive
from glyphgate.files.output import drafting
from glyphgate.files.table import Row, Table, cell_text, first_few, row_size, warn
from glyphgate.text.display import excerpt

LONGEST_CELL, MOST_ROWS, EXACT_NUMBERS = 32_767, 1_048_576, 10**15
# XML has no controls, so Excel spells them _x001B_, and such a spelling in a text needs the same.
_UNSAFE_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def read_workbook(stream: IO[bytes], finder: ColumnFinder) -> Table:
    with _parsing():
        reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
        reader.archive = archive = Archive(stream)
        reader.read()
    book = reader.wb
    sheets = {
        sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"
    }
    heads = {title: first_few(rows, row_size) for title, rows in sheets.items()}
    filled = [title for title, head in heads.items() if any(row.cells for row in head)]
    if not filled:
        return Table([], iter(()))
    finder.expect_own_file(heads[filled[0]][0].cells)
    titles = [title for title in filled if find_header(heads[title], finder)] or filled[:1]
    if finder.options.no_header:
        titles = filled
    if len(titles) > 1:
        raise DataError(
            f'the sheets "{excerpt(titles[0])}" and "{excerpt(titles[1])}" could both hold '
            "the texts; hide all but one, or save each as a file of its own"
        )
    head = heads[titles[0]]
    if finder.options.no_header:  # a sheet does not store the empty cells at a row's end
        widest = max(len(row.cells) for row in head)
        for row in head:
            row.cells += [""] * (widest - len(row.cells))
    grid = find_grid(head, finder)
    with _parsing():
        merged = set(archive.merged_ranges(book[titles[0]]._worksheet_path))
    return Table(grid.columns, _fill(chain(head[grid.start :], sheets[titles[0]]), grid, merged))


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions, which hold no text
            yield
    # SyntaxError is the base of each XML parser's error.
    except (BadZipFile, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise DataError(
            f"not a whole xlsx workbook ({excerpt(str(error), 80)}); save it again as xlsx or "
            "CSV, without a password"
        ) from error


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record too small a size, which would drop rows
    shown = enumerate((list(map(_shown, row)) for row in _within_sheet(sheet.iter_rows())), 1)
    source = (Row(f"row {number}", cells[: width(cells)]) for number, cells in shown)
    while True:
        with _parsing():
            rows = first_few(source, row_size, 256)
        if not rows:
            return
        yield from rows


def _within_sheet(rows: Iterator[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """openpyxl makes up every empty row before one whose number is huge."""
    yield from islice(rows, MOST_ROWS)
    for row in rows:
        if not row:
            raise DataError(f"a row's number is over a sheet's limit of {MOST_ROWS:,}; delete it")
        yield row


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, int) and set(cell.number_format) == {"0"}:  # 12, shown as 0012
        return str(value).zfill(len(cell.number_format))
    return cell_text(value)


def _fill(rows: Iterator[Row], grid: Grid, merged: Iterable[tuple[int, int, int]]) -> Iterator[Row]:
    """A merged cell holds for all its rows. The text's does not, or one row would become many."""
    columns, starts, running = grid.columns, defaultdict(list), dict[int, tuple[int, str]]()
    for first, last, column in merged:
        if list(grid.layout.texts) != [column - 1]:
            starts[first].append((column - 1, last))
    for number, row in enumerate(rows, grid.start + 1):
        for at, last in starts.get(number, ()):
            if at < len(row.cells):
                running[at] = last, row.cells[at]
        if not width(row.cells) or row.cells == grid.header:
            continue
        columns += [""] * (len(row.cells) - len(columns))
        row.cells += [""] * (len(columns) - len(row.cells))
        for at, (last, cell) in running.items():
            if number <= last and at < len(row.cells):
                row.cells[at] = cell
        grid.layout.fill(row, row.cells)
        yield row


def escaped(text: str) -> str:
    return _UNSAFE_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", guarded(text))


def check_height(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise DataError(f"{path}: a sheet holds only {MOST_ROWS:,} rows; write .csv or .parquet")


@contextmanager
def new_workbook(path: Path) -> Iterator[Any]:
    """Saved if the block ends well. What a failure left open would fail again when it is freed."""
    book = openpyxl.Workbook(write_only=True)
    try:
        yield book
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).write_data()
    except BaseException:
        for sheet in book:
            _discard(sheet)
        raise


def _discard(sheet: Any) -> None:
    """The sheet's own `close` stops at its first failure, and keeps its temporary file."""
    for stream in filter(None, (sheet._rows, sheet._writer)):
        with suppress(Exception):
            stream.close()
    if sheet._writer:
        with suppress(OSError):
            sheet._writer.cleanup()


@contextmanager
def sheet_writer(path: Path, title: str) -> Iterator[Callable[[Iterable[object]], None]]:
    """A function that writes one row. No text becomes a formula, and no long id is rounded."""
    numbers, cut = count(1), 0

    def cell(value: object) -> object:
        nonlocal cut
        if value is None or (isinstance(value, int | float) and abs(value) < EXACT_NUMBERS):
            return value
        text = escaped(cell_text(value))
        cut += len(text) > LONGEST_CELL
        own = WriteOnlyCell(sheet, text)
        own.data_type = "s"
        return own

    def write(values: Iterable[object]) -> None:
        check_height(path, next(numbers))
        sheet.append(list(map(cell, values)))

    with drafting(path) as draft, new_workbook(draft) as book:
        sheet = book.create_sheet(title)
        yield write
    if cut:
        warn(f"{path}: cells over Excel's {LONGEST_CELL:,} characters are cut short: {cut:,}")
