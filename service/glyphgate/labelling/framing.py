"""Takes a list of labels out of what a document or a chat puts around it: titles and Markdown."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from glyphgate.errors import DataError
from glyphgate.files.table import Row, warn
from glyphgate.text.display import excerpt

_FENCE, _MARKUP = re.compile(r"\s*(```|~~~)"), re.compile(r"\s*(#+ |[-=:*_]{3,}\s*$)")
# The number of 1.5倍 or of 1.1 物流 is part of the name.
_ITEM = re.compile(
    r"^\s*(?:[-*+•] |(?:\d+|[一二三四五六七八九十]+)(?:[.．](?!\d)|[、)）])|[(（]\d+[)）])\s*"
)
_EMPHASIS = re.compile(
    r"^\s*(\*{1,3}|`)([^*`\t]+)\1(?:\s*[:：]\s*| [-–—] |(?<=[:：]\*\*)|(?=\s*(?:\t|$)))"
)
_WORD = (
    r"(标签|类别|分类|类目|意图|\blabels?|\bcategory|\bcategories|\bclasses)"
    r"(列表|名称|名|清单|一览|一览表|表|体系|说明|定义|[ _]list|[ _]names?)?"
)
_TITLE = re.compile(rf"(?i)\W*{_WORD}\W*|.*[:：]\W*")
_PERHAPS_TITLE = re.compile(rf"(?i).*{_WORD}\s*([(（].*)?\W*")


def unframed(rows: Sequence[Row], has_header: bool, path: Path) -> list[Row]:
    """A header stands under any title and opening fence, so the reader has passed those."""
    rows = [row for row in _fenced(rows, has_header) if not _MARKUP.match(row.text)]
    if not has_header:
        rows = _untitled(rows, path)
    rows = [replace(row, text=_plain(row.text, has_header)) for row in rows]
    if all(_ITEM.match(row.text) for row in rows):
        return [replace(row, text=_plain(_ITEM.sub("", row.text), has_header)) for row in rows]
    return rows


def _plain(line: str, has_header: bool) -> str:
    """What follows an emphasised name and a colon is its description."""
    if not (found := _EMPHASIS.match(line)):
        return line
    name, rest = found[2].rstrip(":："), line[found.end() :].removeprefix("\t")
    return name if has_header else f"{name}\t{rest}"


def _fenced(rows: Sequence[Row], has_header: bool) -> list[Row]:
    parts: list[list[Row]] = [[]]
    for row in rows:
        if _FENCE.match(row.text):
            parts.append([])
        else:
            parts[-1].append(row)
    if len(parts) > 2 and len(parts) % 2:
        parts = parts[1::2]
    elif has_header:
        parts = parts[::2]
    return [row for part in parts for row in part]


def _untitled(rows: list[Row], path: Path) -> list[Row]:
    """A first line is set apart only by a sign that the other lines lack."""
    if len(rows) < 3:
        return rows
    first, *others = (row.text.partition("\t")[0].strip() for row in rows)

    def alone(sign: re.Pattern[str]) -> bool:
        alike = sum(1 for other in others if sign.fullmatch(other))
        return bool(sign.fullmatch(first)) and 2 * alike < len(others)

    if alone(_TITLE) or (all(map(_ITEM.match, others)) and not _ITEM.match(first)):
        return _untitled(rows[1:], path)
    doubt = (
        f'{path}: {rows[0].place}: "{excerpt(first)}" may be a title. If so, delete it, and if it '
        "is a label, move it down"
    )
    if alone(_PERHAPS_TITLE) and "\t" not in rows[0].text.strip():
        raise DataError(doubt)
    has_tab = ["\t" in row.text.strip() for row in rows]
    numbers = [int(number) for row in rows for number in re.findall(r"\d+$", row.place)]
    gaps = [after - before > 1 for before, after in pairwise(numbers)]
    is_set_off = gaps[:1] == [True] and not any(gaps[1:])
    if is_set_off or (all(has_tab[1:]) and not has_tab[0]):
        warn(doubt)
    return rows
