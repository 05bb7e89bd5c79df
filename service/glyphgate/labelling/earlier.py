"""Keeps a copy of the queue that a new one replaces, if it holds work that would be lost."""

import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from glyphgate.files import FileOptions, open_table
from glyphgate.files.output import drafting
from glyphgate.files.review_queue import SPLIT_COLUMN, TEACHER_COLUMN
from glyphgate.labelling.prompt import Labels

_NO_NOTES = {"text", "label", TEACHER_COLUMN, SPLIT_COLUMN, "answer", "confidence"}


def keep_earlier(path: Path, taught: Mapping[str, Labels]) -> Path | None:
    """A teacher's labels were paid for, and a person may have mended them or added a column."""
    if not (path.is_file() and path.stat().st_size and _would_lose(path, taught)):
        return None
    names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in count(1))
    copy = next(name for name in names if not name.exists())
    with drafting(copy) as draft:
        shutil.copymode(path, draft)
        shutil.copyfile(path, draft)
    return copy


def _would_lose(path: Path, taught: Mapping[str, Labels]) -> bool:
    with open_table(path, FileOptions(), labelled=True) as table:
        for row in table.rows:
            if row.problem or row.teacher_labels not in (None, taught.get(row.text)):
                return True
            cells = zip(table.columns, row.cells, strict=False)
            if any(cell for column, cell in cells if column not in _NO_NOTES):
                return True
    return False
