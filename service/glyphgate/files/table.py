"""What every format is read into."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from glyphgate.errors import SettingsError
from glyphgate.text.display import excerpt, visible
from glyphgate.text.normalize import normalize

HEAD_ROWS = 50  # the rows from which a file's layout is detected
MOST_ROWS, MOST_CHARACTERS = 256, 50_000  # in one chunk
HELD_CHARACTERS = 2**22  # in all the cells of rows that are held together
_ESCAPE = re.compile(r"\\(t|x[0-9a-fA-F]{2}|0[0-7]{2}|u00[0-9a-fA-F]{2})")
_PARTED_BY = {
    "label_separator": 'labels, such as ","',
    "level_separator": 'the levels of a label, such as "/"',
    "delimiter": 'the cells, such as ","',
}
T = TypeVar("T")


class HasRowFormat(Protocol):
    """A manifest, or a model that a server lists."""

    @property
    def fields(self) -> Sequence[str]: ...
    @property
    def level_separator(self) -> str: ...


class RowFormat(NamedTuple):
    """How a model's texts and labels are put together. Its checkpoint and bundle record this."""

    fields: tuple[str, ...] = ()
    """The columns that are joined into a text, with a line break between. Empty for one column."""
    level_separator: str = ""
    """What stands between the levels of a label. Empty where labels have none."""

    @classmethod
    def recorded_in(cls, training: Mapping[str, Any]) -> "RowFormat":
        return cls(tuple(training.get("fields", ())), training.get("level_separator", ""))

    def as_record(self) -> dict[str, Any]:
        """What it adds to the record of how a model was trained."""
        record = {"fields": list(self.fields), "level_separator": self.level_separator}
        return {name: value for name, value in record.items() if value}


PLAIN = RowFormat()


@dataclass(frozen=True)
class FileOptions:
    """Each field but the last two is a flag of every command that reads data."""

    text_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"
    no_header: bool = False
    label_names: Path | None = None
    label_separator: str | None = None
    skip_bad_rows: bool = False
    delimiter: str | None = None
    level_separator: str | None = None
    remembered: RowFormat = PLAIN
    """That of the model which the rows are for. It holds where no flag says otherwise."""
    takes_flags: bool = True
    """False for a file that a server reads, where nobody could answer a doubt about its columns."""

    def __post_init__(self) -> None:
        for name, parted in _PARTED_BY.items():
            if getattr(self, name) == "":
                raise SettingsError(
                    f"--{name.replace('_', '-')} is empty; give what parts {parted}"
                )
        if {"\n", "\r"} & set(self.cell_delimiter or ""):
            raise SettingsError("--delimiter parts the cells of a line, so it holds no line break")
        if self.level_separator and self.level_separator == self.label_separator:
            raise SettingsError("--level-separator and --label-separator must differ")

    @property
    def cell_delimiter(self) -> str | None:
        r"""A shell makes a control character hard to type, so \t, \x01 and \001 stand for them."""
        return self.delimiter and _ESCAPE.sub(
            lambda found: found[0].encode().decode("unicode_escape"), self.delimiter
        )

    def like(self, model: HasRowFormat) -> "FileOptions":
        return replace(self, remembered=RowFormat(tuple(model.fields), model.level_separator))


@dataclass(slots=True)
class Row:
    place: str
    """Where a user finds it, such as "row 7"."""
    cells: list[str]
    text: str = ""
    labels: tuple[str, ...] | None = None
    """None where the label was left blank. Empty where the file says that no label holds."""
    problem: str = ""
    """Why `text` and `labels` cannot be trusted. The rows after it are still read."""
    teacher_labels: tuple[str, ...] | None = None
    """What a chat model said, in a queue of `glyphgate label`."""
    by_teacher: bool = False
    """No person gave `labels`, so they cannot carry a promise."""
    split: str = ""
    """In a review queue, "dev" for a row of its uniform sample and "train" for any other."""
    values: Sequence[object] = ()
    """What `cells` were before they became text, in a format that has types."""
    row_format: RowFormat = PLAIN
    """Its file's, if it comes from `read_rows`. Such a row keeps no `cells` or `values`."""

    @property
    def label(self) -> str:
        """For rows that have exactly one."""
        (only,) = self.labels or ()
        return only


@dataclass
class Table:
    columns: list[str]
    """Grows while `rows` is read, if a later row has a column that the first ones lack."""
    rows: Iterator[Row]
    delimiter: str = ","
    partly_labelled: bool = False
    """In this kind of file a blank label is work not yet done, and no fault."""
    warnings: list[str] = field(default_factory=list)
    """Doubts about how the file was understood, for the command to show once."""
    row_format: RowFormat = PLAIN


@dataclass
class Unreadable:
    """Stands for an item that gives no row."""

    source: str
    cause: str


def first_few(items: Iterator[T], size: Callable[[T], int], most: int = HEAD_ROWS) -> list[T]:
    """Takes `most` items, or fewer if they are very large."""
    taken, total = [], 0
    for item in items:
        taken.append(item)
        total += size(item)
        if len(taken) >= most or total >= HELD_CHARACTERS:
            break
    return taken


def row_size(row: Row) -> int:
    return sum(map(len, row.cells))


def chunks(rows: Iterable[Row], most_rows: int = MOST_ROWS) -> Iterator[list[Row]]:
    """Cuts a stream of rows into calls that keep the model busy and memory flat."""
    chunk: list[Row] = []
    characters = size = 0
    for row in rows:
        chunk.append(row)
        characters += len(row.text)
        size += row_size(row)
        if len(chunk) >= most_rows or characters >= MOST_CHARACTERS or size >= HELD_CHARACTERS:
            yield chunk
            chunk, characters, size = [], 0, 0
    if chunk:
        yield chunk


def cell_text(value: object) -> str:
    """A JSON or spreadsheet value as text, so that 1, 1.0 and "1" are one label."""
    if value is None or value != value:  # pandas writes NaN for a missing value
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def free_name(name: str, taken: Iterable[str]) -> str:
    """With a number if it is taken, as in `source_2`. Spark and SQL take no heed of case."""
    folded = {normalize(one).strip() for one in taken}
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(one for one in names if normalize(one).strip() not in folded)


def distinct_names(columns: Sequence[str]) -> list[str]:
    """For formats that find a column by its name."""
    names: list[str] = []
    for name in columns:
        names.append(free_name(name, [*columns, *names]) if name in names else name)
    return names


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{excerpt(name, 20)}"' for name in names[:12])
    return f"{shown}, …" if len(names) > 12 else shown or "(none)"


def warn(message: str) -> None:
    print(f"warning: {visible(message)}", file=sys.stderr)
