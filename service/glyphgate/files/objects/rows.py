"""From objects to rows, by the keys that hold their texts and labels."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from glyphgate.files.columns import Column, ColumnError, ColumnFinder
from glyphgate.files.columns.more_text import as_argument
from glyphgate.files.labels import LabelError
from glyphgate.files.objects.json_items import json_items
from glyphgate.files.objects.label_studio import flatten_tasks, is_task
from glyphgate.files.objects.nested import (
    MISSING,
    count_votes,
    holds_votes,
    leaves,
    lists_of_objects,
    reach,
    steps_of,
)
from glyphgate.files.table import Row, Table, Unreadable, cell_text, first_few, listed
from glyphgate.text.display import excerpt

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*"\s*,\s*"')
_Item = tuple[str, object]
"""With its place."""
_Object = dict[str, object]


def is_json(head: Sequence[str]) -> bool:
    """One text that looks like JSON does not make a file of texts JSON."""
    alike = sum(line.lstrip()[0] in '[]{}"' for line in head)
    return 2 * alike > len(head) and bool(_JSON_START.match("".join(head)))


def read_json(lines: Iterator[str], finder: ColumnFinder) -> Table:
    finder.forget_numbers()
    items = json_items(lines)
    head = first_few(items, _size)
    if len(head) == 1 and (inner := _wrapped_rows(head[0][1], finder)):
        head = [(f"item {number}", item) for number, item in enumerate(inner, 1)]
    if any(is_task(item, finder) for _, item in head):
        table = read_objects(flatten_tasks([*head, *items], finder), finder)
        table.partly_labelled = True
        return table
    return read_objects(chain(head, items), finder)


def _wrapped_rows(item: object, finder: ColumnFinder) -> Sequence[object]:
    """The list of rows inside a file that is one object, as Rasa's training data is."""

    def has_text(one: _Object) -> bool:
        paths = finder.text.wanted(list(one))
        values = [reach(one, steps_of(path)) for path in paths]
        values += [list(one.values())[at] for at in finder.text.candidates(list(one))]
        return any(isinstance(value, str) for value in values)

    if not isinstance(item, dict) or has_text(item):
        return ()
    lists = dict(lists_of_objects(item))
    for path, rows in lists.items():
        if (finder.text.chosen or "").startswith(f"{path}."):
            finder.enter(path)
            return rows
    found = [path for path, rows in lists.items() if has_text(rows[0])] or list(lists)[:1]
    if len(found) > 1:
        raise ColumnError(
            f"the lists {listed(found)} could each hold the rows; put one's name before the "
            f"column's, as in --text-column {found[0]}.text"
        )
    return lists[found[0]] if found else ()


def _size(item: _Item) -> int:
    return len(cell_text(item[1]))


def read_objects(items: Iterator[_Item], finder: ColumnFinder) -> Table:
    head, finder.is_sheet = first_few(items, _size), False
    objects = [item for _, item in head if isinstance(item, dict)]
    paths = _paths(objects, finder)
    if objects:  # a wrong key in every row is the file's fault, and is said once
        views = [one | _reached(one, _lacking(tuple(one), paths)) for one in objects]
        names = tuple(dict.fromkeys(name for one in views for name in one))
        if _score(best := max(map(tuple, views), key=lambda own: _score(own, finder)), finder) > (
            _score(names, finder)
        ):
            names = best  # the rows do not all call their columns the same
        try:
            finder.look_over(names, [[one.get(name) for name in names] for one in views])
            layout = finder.find(names)
        except ColumnError as error:
            if inner := list(dict.fromkeys(path for one in objects for path in leaves(one))):
                raise ColumnError(f"{error}. It also has the keys {listed(inner)}") from error
            raise
        for name in (names[at] for at in layout.texts):
            inner = list(leaves(views[0].get(name), (name,)))
            if inner and all(isinstance(one.get(name), dict) for one in views):
                raise ColumnError(
                    f'"{excerpt(name)}" holds the keys {listed(inner)}; name the text\'s, as in '
                    f"--text-column {as_argument(_longest(views[0], inner))}"
                )
    columns: list[str] = []
    votes = list(filter(holds_votes, finder.label.wanted(()))) if finder.labelled else []
    rows = _rows(chain(head, items), columns, finder, paths, votes)
    return Table(columns, rows, partly_labelled=bool(votes))


def _longest(item: _Object, paths: Sequence[str]) -> str:
    return max(
        paths, key=lambda path: len(cell_text(reach(item, steps_of(path))).encode(errors="replace"))
    )


def _paths(objects: Sequence[_Object], finder: ColumnFinder) -> list[str]:
    """The columns that were asked for by name and that the file has, though a row may not."""
    names = list(dict.fromkeys(name for one in objects for name in one))
    wanted = finder.text.wanted(names) + (finder.label.wanted(names) if finder.labelled else [])
    nested = _lacking(tuple(names), wanted)
    return [
        path
        for path in wanted
        if path not in nested or any(reach(one, steps_of(path)) is not MISSING for one in objects)
    ]


def _lacking(names: tuple[str, ...], paths: Sequence[str]) -> list[str]:
    return [path for path in paths if not Column("", (), path).candidates(names)]


def _reached(item: _Object, paths: Sequence[str]) -> _Object:
    found = ((path, reach(item, steps_of(path))) for path in paths)
    return {path: None if value is MISSING else value for path, value in found}


def _score(names: tuple[str, ...], finder: ColumnFinder) -> int:
    return sum(len(column.candidates(names)) == 1 for column in (finder.text, finder.label))


def _rows(
    items: Iterator[_Item],
    columns: list[str],
    finder: ColumnFinder,
    paths: Sequence[str],
    votes: Sequence[str],
) -> Iterator[Row]:
    find = lru_cache(maxsize=64)(finder.find)
    lacking = lru_cache(maxsize=64)(lambda names: _lacking(names, paths))
    for place, item in items:
        if isinstance(item, Unreadable):
            yield Row(place, [item.source], problem=item.cause)
            continue
        text = item if isinstance(item, str) else None
        if not isinstance(item := item if text is None else {"text": text}, dict):
            yield Row(place, [cell_text(item)], problem='not an object such as {"text": "…"}')
            continue
        columns += [key for key in item if key not in columns]
        values = list(map(item.get, columns))
        row = Row(place, list(map(cell_text, values)), text or "", values=values)
        try:
            if paths:
                item = item | _reached(item, lacking(tuple(item)))
                item |= {path: count_votes(item, path) for path in votes if path in item}
            if text is None:
                find(tuple(item)).fill(row, list(item.values()))
        except (ColumnError, LabelError) as error:
            row.problem = str(error)
        yield row
