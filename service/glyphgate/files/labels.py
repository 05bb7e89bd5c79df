"""From what a file holds under "label" to the labels of a row."""

import ast
import json
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from glyphgate.errors import DataError
from glyphgate.files.table import Row, cell_text, listed
from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

MARKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
TAXONOMY = "/"
"""What joins a path in a tree of Label Studio, unless a flag or a model says otherwise."""
_TREE = re.compile(r"""["'](taxonomy|choices)["']:\s*\[\s*\[""")
_NUMBER = re.compile(r"(-?[0-9]{1,18})(\.0+)?")
# An item as Python or NumPy prints it. NumPy puts no commas between them.
_ITEM = r"""(?:np\.\w+\()?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?|True|False)\)?"""
_ITEMS = rf"\s*(?:{_ITEM}(?:[\s,]+{_ITEM})*[\s,]*)?"
_PRINTED_LIST = re.compile(rf"""\[{_ITEMS}\]|\{{{_ITEMS}\}}|\((?=['")]){_ITEMS}\)|set\(\)""")
_ARRAY = re.compile(r"array\((\[.*\])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_BARE_LIST = re.compile(r"[\[{]([^\[\]{}]*)[\]}]")
_LONGEST_CACHED = 200


class LabelError(DataError):
    """One row's labels cannot be understood."""


def as_mark(value: object) -> str:
    return normalize(cell_text(value)).strip()


def parse_labels(
    value: object, separator: re.Pattern[str] | None, vector: int = 0, level_separator: str = ""
) -> tuple[str, ...] | None:
    """The labels in their order, each once. None for a blank.

    With `vector`, the value is a list of so many marks, and the labels are their positions.
    """
    is_short = isinstance(value, str) and len(value) <= _LONGEST_CACHED
    return (_parse_cached if is_short else _parse)(value, separator, vector, level_separator)


def _parse(
    value: object, separator: re.Pattern[str] | None, vector: int, level_separator: str
) -> tuple[str, ...] | None:
    parts = _parts(value, level_separator)
    names = [name for name in map(cell_text, parts) if normalize(name).strip()]
    if vector and names:
        if _marks_in(parts) != vector:
            raise LabelError(f"the label is not a list of {vector} times 0 or 1, as the others are")
        return tuple(str(at) for at, part in enumerate(parts) if MARKS[as_mark(part)])
    if _marks_in(parts) > 2:
        raise LabelError("the label is a list of 0 and 1; list the labels that hold instead")
    if separator:
        if separator.match(",") and names == [value] and (bare := _BARE_LIST.fullmatch(names[0])):
            names = [bare[1]]  # as Spark and PostgreSQL write a list
        names = [piece for name in names for piece in separator.split(name)]
    labels = tuple(dict.fromkeys(name.strip() for name in names if normalize(name).strip()))
    return labels if labels or not parts else None


_parse_cached = lru_cache(maxsize=4096)(_parse)  # a file repeats a few labels in all its rows


def vector_length(values: Iterable[object]) -> int:
    """How many marks each value lists, or 0 where the values are labels.

    Beside [0] or [2], a list such as [0, 1] holds the numbers of two labels.
    """
    lists = []
    for value in values:
        with suppress(LabelError):
            if any(marks := list(map(as_mark, _parts(value)))):
                lists.append(marks)
    length = statistics.mode(map(len, lists)) if lists else 0
    vectors = [marks for marks in lists if _marks_in(marks) == length]
    repeats = any(len(set(marks)) < length for marks in vectors)
    could_be_numbers = not repeats and any(len(marks) != length for marks in lists)
    # A mistyped list must fail only its row, and not change the meaning of all the others.
    mostly = 3 * len(vectors) >= 2 * len(lists)
    return length if length > 1 and mostly and not could_be_numbers else 0


def _marks_in(parts: Sequence[object]) -> int:
    return len(parts) if all(as_mark(part) in MARKS for part in parts) else 0


def chosen_labels(value: object, level_separator: str) -> list[str] | None:
    """Those of a Label Studio result. A choice in a tree is named by its path, as in 物流/慢."""
    match value:
        case {"choices": [*choices]} | {"taxonomy": [*choices]}:
            paths = (one if isinstance(one, list) else [one] for one in choices)
            return [(level_separator or TAXONOMY).join(map(cell_text, path)) for path in paths]
    return None


def is_taxonomy(value: object) -> bool:
    """Whether a value, or a cell that holds it as JSON, has paths in a tree of Label Studio."""
    return bool(_TREE.search(cell_text(value)))


def majority(given: list[list[str]]) -> list[str] | None:
    """None for a tie. Where people chose several labels, each label has a vote of its own."""
    if all(len(set(labels)) <= 1 for labels in given):
        (best, most), *others = Counter(tuple(labels[:1]) for labels in given).most_common(2)
        return None if others and others[0][1] == most else list(best)
    votes = Counter(label for labels in given for label in dict.fromkeys(labels))
    if len(given) / 2 in votes.values():
        return None
    chosen = [label for label, count in votes.items() if count > len(given) / 2]
    return chosen if chosen or given.count([]) > len(given) / 2 else None


def _parts(value: object, level_separator: str = "") -> Sequence[object]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "(", "array(", "set(")):
        value = _written_out(value.strip())
    if isinstance(value, dict) and value and _marks_in(list(value.values())):
        return [name for name, mark in value.items() if MARKS[as_mark(mark)]]
    parts: list[object] = []
    for part in value if isinstance(value, list) else [value]:
        if (chosen := chosen_labels(part, level_separator)) is not None:
            parts += chosen
        elif isinstance(part, dict) and part:
            raise LabelError(
                f"the label is an object with the keys {listed(list(part))}; in JSON, name one "
                "after a dot, as in --label-column intent.name"
            )
        elif isinstance(part, list | dict | bytes):
            raise LabelError("the label is neither one value nor a list of values")
        else:
            parts.append(part)
    return parts


def hash_separator(cells: Iterable[str]) -> re.Pattern[str]:
    """Where a # parts labels, as in doccano's CSV. Two part the levels of one label.

    A label may also end in #, as C# does. Then it does so at the end of some cell too.
    """
    endings = {re.escape(found[0]) for cell in cells if (found := re.search(r"[^#]+#$", cell))}
    after_endings = "".join(f"|(?<={one})#(?=[^#])" for one in endings)
    return re.compile(rf"(?<=[^#])#(?=[^#]){after_endings}")


def _written_out(cell: str) -> object:
    """A list in a cell, as JSON, Python or NumPy prints it. Any other cell stays as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    printed = array[1] if (array := _ARRAY.fullmatch(cell)) else cell
    if _PRINTED_LIST.fullmatch(printed):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in re.findall(_ITEM, printed)]
    with suppress(ValueError, RecursionError):
        return json.loads(cell.replace("'", '"'))
    if printed.startswith(("['", '["')):
        raise LabelError('the label is a list that is cut short or damaged; write it as ["a", "b"]')
    return cell


def parse_names(lines: Iterable[str]) -> list[str]:
    """The file of --label-names."""
    names = [line.strip() for line in lines]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise DataError("has no names; write one a line, starting with that of label 0")
    if "" in names:
        raise DataError(
            f"line {names.index('') + 1} is blank; delete it, or write the name of label "
            f"{names.index('')} there"
        )
    if all(re.search(rf"\t|^{at}[ ,:：]|[,:：] ?{at}$", name) for at, name in enumerate(names)):
        raise DataError("holds more than names; write only a name on each line, with no number")
    return names


def name_labels(rows: Iterator[Row], names: Sequence[str]) -> Iterator[Row]:
    """Labels that are not numbers stay, so that numbered files can go with named ones."""

    def named(label: str, place: str) -> str:
        if not (number := _NUMBER.fullmatch(label)):
            return label
        if not 0 <= int(number[1]) < len(names):
            # Not a row to skip: in a file that counts from 1, all the others are misnamed.
            raise DataError(
                f'{place}: the label "{excerpt(label)}" has no name; --label-names gives '
                f"{len(names):,}, for 0 to {len(names) - 1:,}. If the labels count from 1, "
                "start that file with a line for 0"
            )
        return names[int(number[1])]

    for row in rows:
        if row.labels and not row.problem:
            row.labels = tuple(dict.fromkeys(named(label, row.place) for label in row.labels))
        yield row
