"""JSON: an object a line, or one array of objects."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnError, ColumnFinder
from glyphgate.files.label_studio import flatten_tasks, is_task
from glyphgate.files.table import HEAD_ROWS, Row, Table, Unreadable, cell_text
from glyphgate.text.display import excerpt

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*"\s*,\s*"')


def is_json(head: Sequence[str]) -> bool:
    """One text that looks like JSON does not make a file of texts JSON."""
    alike = sum(line.lstrip()[0] in '[]{}"' for line in head)
    return 2 * alike > len(head) and bool(_JSON_START.match("".join(head)))


def read_json(lines: Iterator[str], finder: ColumnFinder) -> Table:
    finder.forget_numbers()
    items = _items(lines)
    head = list(islice(items, HEAD_ROWS))
    if any(is_task(item, finder) for _, item in head):
        table = read_objects(flatten_tasks([*head, *items], finder), finder)
        table.partly_labelled = True
        return table
    return read_objects(chain(head, items), finder)


def read_objects(items: Iterator[tuple[str, object]], finder: ColumnFinder) -> Table:
    """Each item comes with its place."""
    head, finder.is_sheet = list(islice(items, HEAD_ROWS)), False
    objects = [item for _, item in head if isinstance(item, dict)]
    if objects:  # a wrong key in every row is the file's fault, and is said once
        names = max(map(tuple, objects), key=lambda names: _score(names, finder))
        finder.look_for_marks(names, [[one.get(name) for name in names] for one in objects])
        finder.find(names)
    columns: list[str] = []
    return Table(columns, _rows(chain(head, items), columns, finder))


def _score(names: tuple[str, ...], finder: ColumnFinder) -> int:
    return sum(len(column.candidates(names)) == 1 for column in (finder.text, finder.label))


def _items(lines: Iterator[str]) -> Iterator[tuple[str, object]]:
    is_first = True
    for number, line in enumerate(lines, 1):
        if is_first and (line.strip() == "{" or line.lstrip().startswith("[")):
            yield from _document("\n" * (number - 1) + line + "".join(lines))
        elif line.strip():
            is_first = False
            yield f"line {number}", _parse(line)


def _document(source: str) -> Iterator[tuple[str, object]]:
    found = _parse(source, whole=True)
    if isinstance(found, Unreadable):
        raise DataError(f"{found.cause}; write one array of objects, or one object a line")
    for number, item in enumerate(found if isinstance(found, list) else [found], 1):
        yield f"item {number}", item


def _parse(source: str, whole: bool = False) -> object:
    try:
        return json.loads(source.rstrip(), object_pairs_hook=_without_repeats, strict=False)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if whole else f"column {error.colno}"
        cause = f"not valid JSON at {place}: {error.msg.removesuffix(' at')}"
    except (ValueError, RecursionError) as error:
        cause = f"not usable JSON: {error}"
    return Unreadable(source.strip(), cause)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise ValueError(f'the key "{excerpt(key)}" has two values')
    return fields


def _rows(
    items: Iterator[tuple[str, object]], columns: list[str], finder: ColumnFinder
) -> Iterator[Row]:
    find = lru_cache(maxsize=64)(finder.find)
    for place, item in items:
        if isinstance(item, str):
            item = {finder.text.chosen or "text": item}
        if isinstance(item, Unreadable):
            yield Row(place, [item.source], problem=item.cause)
            continue
        if not isinstance(item, dict):
            yield Row(place, [cell_text(item)], problem='not an object such as {"text": "…"}')
            continue
        columns += [key for key in item if key not in columns]
        values = list(map(item.get, columns))
        row = Row(place, list(map(cell_text, values)), values=values)
        try:
            find(tuple(item)).fill(row, list(item.values()))
        except ColumnError as error:
            row.problem = str(error)
        yield row
