"""Keeps a spreadsheet from running a text in a CSV file as a formula.

Excel splits a file at the delimiter of its user's locale, and quotes protect nothing where that
is not the file's own. So a formula may start after any delimiter or line break inside a cell,
and each such place gets an apostrophe.
"""

import csv
import re
from collections.abc import Callable, Iterable
from typing import TextIO

from glyphgate.text.normalize import normalize

_QUEUE_COLUMN = "receipts|teacher_label"
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
_SIGN = re.compile("[-=+@－＝＋＠]")  # Chinese Excel also runs the full-width signs
_AFTER_DELIMITER = re.compile(r"(?<=[,;\t\r\n])")


def csv_writer(stream: TextIO, delimiter: str = ",") -> Callable[[Iterable[object]], None]:
    """A function that writes one row. Every CSV or TSV file for people is written with it."""
    writer = csv.writer(stream, delimiter=delimiter)
    return lambda cells: writer.writerow(inert(str(cell)) for cell in cells)


def inert(cell: str) -> str:
    cell = cell.replace("\0", "\\x00")  # Python 3.10's csv cannot write it
    return _at_formulas(cell, lambda part: f"'{part}")


def is_guarded(columns: Iterable[str], is_sheet: bool) -> bool:
    """Whether it is a queue, or a sheet of answers. Elsewhere an apostrophe is the text's own."""
    own = _QUEUE_COLUMN + (r"|predicted_label(_\d+)?" if is_sheet else "")
    return any(re.fullmatch(own, name) for name in columns)


def as_written(cell: str) -> str:
    """Undoes `inert` or `guarded`."""
    return _at_formulas(cell, lambda part: part.removeprefix("'"))


def guarded(text: str) -> str:
    """For formats that run no text: adds an apostrophe only where `as_written` would take one."""
    return _at_formulas(text, lambda part: f"'{part}" if part.startswith("'") else part)


def _at_formulas(cell: str, change: Callable[[str], str]) -> str:
    if not _SIGN.search(cell) or _NUMBER.fullmatch(cell):
        return cell
    first, *rest = _AFTER_DELIMITER.split(cell)
    parts = (change(part) if _runs(part) else part for part in rest)
    return (change(first) if _runs(cell) else first) + "".join(parts)


def _runs(part: str) -> bool:
    """Apostrophes are passed over, so that adding one leaves the places the same."""
    return bool(_SIGN.match(normalize(part).lstrip(" \"'")))
