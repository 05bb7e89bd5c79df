"""The file of `--labels`: the labels' names, with what a teacher needs to know of each."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table
from glyphgate.files.columns import Column, ColumnError
from glyphgate.files.labels import LabelError, parse_labels
from glyphgate.files.lines import PLAIN_ENDINGS
from glyphgate.files.spelling import respellings
from glyphgate.files.table import listed, warn
from glyphgate.labelling.framing import unframed

_NAMES = ("label", "标签", "name", "名称", "category", "类别", "标签名称", "标签名", "分类")
_DESCRIPTION = Column("description", [("description", "definition", "描述", "说明", "定义")], None)
_EXAMPLES = Column("example", [("example", "examples", "示例", "例子", "text", "文本")], None)
_DESCRIBED = re.compile(r".+?([：，,；;]|: | - ).{4,}")
_LINE_BREAK = re.compile(r"\n")
_MOST_LABELS, _MOST_EXAMPLES = 1000, 5


@dataclass
class Category:
    description: str = ""
    examples: list[str] = field(default_factory=list)


def read_categories(path: Path, encoding: str) -> dict[str, Category]:
    """By label. Rows of the same label add their examples, so a few labelled rows will do."""
    rows = list(_rows(path, encoding))
    spellings = respellings(Counter(name for name, _, _ in rows), ())
    categories: dict[str, Category] = {}
    for name, description, examples in rows:
        own = categories.setdefault(spellings.get(name, name), Category())
        own.description = own.description or description
        own.examples = [*own.examples, *examples][:_MOST_EXAMPLES]
    if not 2 <= len(categories) <= _MOST_LABELS:
        raise DataError(
            f"{path}: --labels takes 2 to {_MOST_LABELS:,} labels, one to a line or row, and this "
            f"has {len(categories):,}: {listed(list(categories))}"
        )
    if all(map(_DESCRIBED.fullmatch, categories)):
        warn(f"{path}: each whole line is read as a name; put a tab before a description")
    return categories


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, str, list[str]]]:
    column = _name_column(path, encoding)
    with open_table(path, FileOptions(text_column=column, encoding=encoding)) as table:
        for row in unframed(list(table.rows), column is not None, path):
            name, description, examples = row.text, "", []
            if column is None:
                name, description, *examples = map(_unquoted, f"{row.text}\t".split("\t"))
            else:
                names, cells = table.columns[: len(row.cells)], row.cells
                description = " ".join(cells[at] for at in _DESCRIPTION.candidates(names))
                examples = [cells[at] for at in _EXAMPLES.candidates(names)]
            if row.problem or not name.strip():
                raise DataError(f"{path}: {row.place}: {row.problem or 'the label is empty'}")
            yield name.strip(), description.strip(), [one for cell in examples for one in _in(cell)]


def _name_column(path: Path, encoding: str) -> str | None:
    """None for plain lines. The reader finds a header by its text column, here that of names."""
    for name in _NAMES:
        try:
            with open_table(path, FileOptions(text_column=name, encoding=encoding)) as table:
                first = next(table.rows, None)
            # A title such as 标签 passes for a header, with the real one under it.
            if not (first and first.text.strip().lower() in set(_NAMES) - {name}):
                return name
        except DataError as error:
            if not isinstance(error.__cause__, ColumnError):
                raise
    if path.suffix.lower() not in PLAIN_ENDINGS:
        raise DataError(
            f"{path}: found no column of labels; start it with a header row that has label, and "
            "if you like description and examples"
        )
    return None


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes some cells of the text that it saves."""
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _in(cell: str) -> Sequence[str]:
    """The examples in a cell: a list, or one on each line."""
    with suppress(LabelError):
        return parse_labels(cell, _LINE_BREAK) or ()
    return [cell]
