"""The file that `classify --out` writes row by row: each row as it came, then its answer."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from glyphgate.errors import DataError
from glyphgate.files import Row
from glyphgate.files.formulas import csv_writer
from glyphgate.files.output import check_target, drafting, replacing
from glyphgate.files.parquet import require_pyarrow
from glyphgate.files.table import cell_text, distinct_names
from glyphgate.pipeline.columns import free_names
from glyphgate.report.answers import Answer, answer_values
from glyphgate.text.display import json_text

AddRow = Callable[[Sequence[str], Row, Answer], None]
"""Takes the columns of the row's own file, which may be other than the spreadsheet's."""
_Write = Callable[[list[Any], list[Any], list[Any]], None]
"""Takes a row's own cells, its answer's, and any of its own that have no column."""
_GROUP_ROWS, _GROUP_BYTES = 16_384, 32 << 20


def check_spreadsheet(path: Path, inputs: Sequence[Path], rows: int | None = None) -> None:
    ending = path.suffix.lower()
    if ending not in (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"):
        raise DataError(f"{path}: --out writes .csv, .tsv, .jsonl, .xlsx, .parquet or a folder/")
    check_target(path, inputs)
    if ending == ".parquet":
        require_pyarrow()
    if ending == ".xlsx" and rows:
        from glyphgate.files.workbook import check_height  # openpyxl is slow to import

        check_height(path, rows + 1)


@contextmanager
def open_spreadsheet(
    path: Path, columns: Sequence[str], added: Sequence[str], delimiter: str
) -> Iterator[AddRow]:
    """`delimiter` is the input's."""
    ending, header = path.suffix.lower(), _numbered(columns)
    names = [*columns, *free_names(added, columns)]
    opening: AbstractContextManager[_Write]
    if ending == ".xlsx":
        opening = _workbook(path, names)
    elif ending == ".jsonl":
        opening = _json_lines(path, distinct_names(names))
    elif ending == ".parquet":
        opening = _parquet(path, distinct_names(names), added)
    else:  # semicolons are kept, since the user's Excel expects them
        delimiter = "\t" if ending == ".tsv" else ";" if delimiter == ";" else ","
        opening = _delimited(path, names, delimiter)

    @lru_cache(maxsize=1)
    def places(names: tuple[str, ...]) -> list[int | None]:
        return [header.get(key) for key in _numbered(names)]

    def add(names: Sequence[str], row: Row, answer: Answer) -> None:
        own: list[Any] = [None] * len(header)
        cells, surplus = row.cells if ending in (".csv", ".tsv") else _typed(row), []
        for cell, at in zip(cells, chain(places(tuple(names)), repeat(None)), strict=False):
            if at is None:
                surplus.append(cell)
            else:
                own[at] = cell
        write(own, answer_values(answer, added), surplus if any(surplus) else [])

    with opening as write:
        yield add


def joined_columns(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return [name for name, _ in _numbered(first) | _numbered(second)]


def _numbered(columns: Sequence[str]) -> dict[tuple[str, int], int]:
    """Each column's position, by its name and by which of that name it is."""
    seen: Counter[str] = Counter()
    positions = {}
    for at, name in enumerate(columns):
        seen[name] += 1
        positions[name, seen[name]] = at
    return positions


def _typed(row: Row) -> list[Any]:
    """The cells, but numbers, flags, nulls, lists and objects where the input had them."""

    def typed(cell: str, value: object) -> object:
        if isinstance(value, list | dict):
            return json.loads(cell_text(value), parse_constant=lambda _: None)
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        return cell if cell or value == "" else None

    return list(map(typed, row.cells, row.values)) if row.values else row.cells


def _with_surplus(own: list[Any], surplus: list[Any]) -> list[Any]:
    return [*own[:-1], ",".join(map(cell_text, own[-1:] + surplus))] if surplus else own


@contextmanager
def _delimited(path: Path, names: list[str], delimiter: str) -> Iterator[_Write]:
    def shown(value: object) -> str:
        if isinstance(value, float):  # with semicolons, a point would make a date or a thousand
            return f"{value:.4f}".replace(".", "," if delimiter == ";" else ".")
        return str(value).upper() if isinstance(value, bool) else cell_text(value)

    with replacing(path, "utf-8-sig") as stream:  # Excel reads UTF-8 only after a byte order mark
        write = csv_writer(stream, delimiter)
        write(names)
        yield lambda *cells: write(map(shown, chain(*cells)))


@contextmanager
def _workbook(path: Path, names: list[str]) -> Iterator[_Write]:
    from glyphgate.files.workbook import sheet_writer

    with sheet_writer(path, "answers") as write:
        write(names)
        yield lambda *cells: write(chain(*cells))


@contextmanager
def _json_lines(path: Path, names: list[str]) -> Iterator[_Write]:
    def write(own: list[Any], answer: list[Any], surplus: list[Any]) -> None:
        values = _with_surplus(own, surplus) + answer
        print(json_text(dict(zip(names, values, strict=True))), file=stream)

    with replacing(path) as stream:
        yield write


@contextmanager
def _parquet(path: Path, names: list[str], added: Sequence[str]) -> Iterator[_Write]:
    """The input declares no types, so its own columns are text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from glyphgate.pipeline.arrow import answer_schema

    held, size = list[list[Any]](), 0

    def encoded(value: object) -> bytes | None:
        return None if value is None else cell_text(value).encode(errors="backslashreplace")

    def write(own: list[Any], answer: list[Any], surplus: list[Any]) -> None:
        nonlocal size
        cells = list(map(encoded, _with_surplus(own, surplus)))
        held.append([*cells, *answer])
        size += sum(map(len, filter(None, cells)))
        if len(held) >= _GROUP_ROWS or size >= _GROUP_BYTES:
            flush()
            size = 0

    def flush() -> None:
        if held:
            writer.write_table(pa.table(list(map(list, zip(*held, strict=True))), schema=schema))
        held.clear()

    types = [pa.string()] * (len(names) - len(added)) + answer_schema(added).types
    schema = pa.schema(zip(map(encoded, names), types, strict=True))
    with drafting(path) as draft, pq.ParquetWriter(draft, schema) as writer:
        yield write
        flush()
