"""Opens a file by the ending of its name, and names the file in whatever goes wrong."""

import copy
import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, cast

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnError, ColumnFinder
from glyphgate.files.encoding import (
    BAD_BYTE,
    MARK_BAD_BYTES,
    decode,
    fail_bad_bytes,
    has_bad_bytes,
    not_text,
)
from glyphgate.files.folder import read_folder
from glyphgate.files.grids.delimited import read_delimited
from glyphgate.files.labels import name_labels, parse_names
from glyphgate.files.lines import PLAIN_ENDINGS, is_fasttext, read_fasttext, read_plain
from glyphgate.files.objects.rows import is_json, read_json
from glyphgate.files.parquet import read_parquet
from glyphgate.files.review_queue import as_review_queue
from glyphgate.files.table import (
    HEAD_ROWS,
    HELD_CHARACTERS,
    FileOptions,
    Row,
    Table,
    first_few,
    row_size,
)
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.display import excerpt

STANDARD_INPUT = Path("-")
_DELIMITED = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm")


@contextmanager
def open_table(path: Path, options: FileOptions, labelled: bool = False) -> Iterator[Table]:
    """The file's rows as a stream, without blank ones.

    A fault in one row is that row's `problem`. A fault of the whole file raises `DataError`.
    """
    names = _label_names(options) if labelled else None
    finder = ColumnFinder(options, labelled)
    with ExitStack() as stack:
        with _blaming(path):
            table = as_review_queue(_open(path, finder, stack), finder.label)
        table.rows = fail_bad_bytes(table.rows, options.encoding)
        table.rows = _guarded(name_labels(table.rows, names) if names else table.rows, path)
        table.warnings = [f"{source_name(path)}: {doubt}" for doubt in finder.warnings]
        table.row_format = finder.row_format
        yield table


def source_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _label_names(options: FileOptions) -> list[str] | None:
    if options.label_names is None:
        return None
    with _blaming(options.label_names), options.label_names.open("rb") as stream:
        return parse_names(decode(stream, options.encoding))


def _open(path: Path, finder: ColumnFinder, stack: ExitStack) -> Table:
    name = path.name.lower()
    ending = Path(name.removesuffix(".gz")).suffix
    stream: IO[bytes]
    if path == STANDARD_INPUT:
        stream = stack.enter_context(os.fdopen(sys.stdin.fileno(), "rb", closefd=False))
    elif path.is_dir():
        return read_folder(path, finder)
    else:
        stream = stack.enter_context(path.open("rb"))
    if name.endswith(".gz"):
        stream = cast("IO[bytes]", stack.enter_context(gzip.GzipFile(fileobj=stream)))
    if ending in _WORKBOOKS:
        from glyphgate.files.workbook import read_workbook  # openpyxl is slow to import

        return read_workbook(stream, finder)
    if ending == ".parquet":
        return read_parquet(stream, finder)
    if ending not in (*_DELIMITED, *_JSON, *PLAIN_ENDINGS) and not finder.options.delimiter:
        raise DataError(
            f"cannot read {excerpt(ending)} files; use .csv, .tsv, .jsonl, .json, .xlsx, .parquet "
            "or .txt"
        )
    return _open_text(stream, ending, finder)


def _open_text(stream: IO[bytes], ending: str, finder: ColumnFinder) -> Table:
    """A few bad bytes fail their rows. Many mean another encoding, so no row can be trusted."""
    encoding = finder.options.encoding
    enough = 1 if stream.isatty() else HEAD_ROWS  # whoever types expects an answer to each line
    head, lines = _head(decode(stream, encoding, MARK_BAD_BYTES, ending in _JSON), enough)
    if not head:
        return Table([], iter(()))
    if BAD_BYTE not in (start := "".join(head)):
        return _read_text(lines, head, ending, finder)

    refusal = DataError(not_text("the file", encoding))
    if "\0" in start and start[0] == BAD_BYTE:  # UTF-16, much of which passes for ASCII
        raise refusal
    try:
        table = _read_text(lines, head, ending, finder)
    except DataError as error:
        if 2 * sum(BAD_BYTE in line for line in head) >= len(head) or BAD_BYTE in head[0]:
            raise refusal from error
        raise
    first = first_few(table.rows, row_size, enough)
    if 2 * sum(map(has_bad_bytes, first)) > len(first):
        raise refusal
    if BAD_BYTE in "".join(table.columns) and ending not in _JSON:
        raise DataError(not_text("the header", encoding))
    table.rows = chain(first, table.rows)
    return table


def _head(lines: Iterator[str], enough: int) -> tuple[list[str], Iterator[str]]:
    """The start of the first lines that are not blank, and then all the lines again."""
    head, taken, size = [], [], 0
    for line in lines:
        taken.append(line)
        size += len(line)
        if line.strip():
            head.append(line[:MAX_CHARACTERS])
        if len(head) >= enough or size >= HELD_CHARACTERS:
            break
    return head, chain(taken, lines)


def _read_text(lines: Iterator[str], head: list[str], ending: str, finder: ColumnFinder) -> Table:
    if ending in _JSON:
        return read_json(lines, finder)
    finder.expect_own_file(re.split("[,;\t]", head[0].strip()))
    options = finder.options
    if options.delimiter:
        return read_delimited(lines, finder, "")
    if is_json(head):
        raise DataError("holds JSON; to read it so, give it as a file whose name ends in .json")
    if ending in _DELIMITED:
        if is_fasttext(head[:1]) and not options.no_header:
            return read_fasttext(lines, head, finder)
        return read_delimited(lines, finder, _DELIMITED[ending])
    # Excel's "Unicode Text" is a TSV file called .txt.
    if "\t" in head[0] and finder.text.candidates(head[0].split("\t")) and not options.no_header:
        return read_delimited(lines, finder, "\t")
    if finder.text.fields and all(name in head[0] for name in finder.text.fields):
        with suppress(ColumnError):  # a text may hold those words too
            read_delimited(iter(head), copy.deepcopy(finder), ",")
            return read_delimited(lines, finder, ",")
    if is_fasttext(head):
        return read_fasttext(lines, head, finder)
    if finder.labelled or options.text_column or options.no_header:
        return read_delimited(lines, finder, "\t")
    return read_plain(lines, head, finder)


def _guarded(rows: Iterator[Row], path: Path) -> Iterator[Row]:
    with _blaming(path):
        yield from rows


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    name = source_name(path)
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(
            f"{name}: is cut short, damaged or not compressed as its name says ({error}); "
            "copy it again"
        ) from error
    except OSError as error:
        raise DataError(f"{name}: {error.strerror or error}") from error
