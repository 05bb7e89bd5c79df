"""From bytes to lines of text, where an undecodable byte fails only its own row."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from glyphgate.errors import DataError
from glyphgate.files.table import Row
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.display import excerpt

BAD_BYTE = "\udbff"
"""Stands before the hex digits of each byte that is not text. No decoder gives a lone surrogate."""
MARK_BAD_BYTES = "glyphgate.mark"
LONGEST_LINE = 2**24


def _mark(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    bad = error.object[error.start : error.end]
    return "".join(f"{BAD_BYTE}{byte:02x}" for byte in bad), error.end


codecs.register_error(MARK_BAD_BYTES, _mark)


def decode(
    stream: IO[bytes], encoding: str, errors: str = "strict", in_pieces: bool = False
) -> Iterator[str]:
    """An overlong line is refused before the rest of it is read, unless it may come `in_pieces`."""
    number = 0
    try:
        text = io.TextIOWrapper(stream, encoding, errors)
        while line := text.readline(LONGEST_LINE + 1):
            number += 1
            if len(line) > LONGEST_LINE and not in_pieces:
                raise too_long(f"line {number}")
            yield line.lstrip("\ufeff") or "\n"  # files that were joined each bring their mark
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            number += error.object.count(b"\n", 0, error.start)
        raise DataError(not_text(f"line {number + 1}", encoding)) from error
    except LookupError as error:
        raise DataError(
            f'--encoding "{excerpt(encoding)}" is not an encoding; try utf-8, gb18030 or big5'
        ) from error


def too_long(what: str) -> DataError:
    return DataError(
        f"{what} is over the limit of {LONGEST_LINE:,} characters, and a text may have only "
        f"{MAX_CHARACTERS:,}; give each text a line or an item of its own"
    )


def not_text(what: str, encoding: str) -> str:
    return (
        f"{what} is not {encoding} text; for a text file, name its encoding with --encoding (Excel "
        "on Chinese Windows writes gb18030, or utf-16 as Unicode Text)"
    )


def has_bad_bytes(row: Row) -> bool:
    return BAD_BYTE in "".join(row.cells)


def fail_bad_bytes(rows: Iterator[Row], encoding: str) -> Iterator[Row]:
    """Such a row keeps its cells, with each bad byte spelled as in Python."""
    for row in rows:
        if has_bad_bytes(row):
            row.cells = [cell.replace(BAD_BYTE, "\\x") for cell in row.cells]
            row.problem = not_text("part of the row", encoding)
        yield row
