"""Which columns hold the text and the labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glyphgate.errors import DataError
from glyphgate.files.formulas import as_written, is_guarded
from glyphgate.files.labels import MARKS, LabelError, as_mark, parse_labels, vector_length
from glyphgate.files.table import FileOptions, Row, cell_text, listed
from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

# The second group counts only where a file has none of the first.
_TEXT_NAMES = (
    ("text", "review", "sentence", "content", "text_a", "评论", "文本", "内容"),
    ("data",),
)
_LABEL_NAMES = (("label", "标签"), ("labels",))
_ROW_NUMBERS = re.compile(r"|index|unnamed.*|(.*[_ ])?id|__.*|序号|编号")


class ColumnError(DataError):
    """No column, or more than one, could be the one that is needed."""


@dataclass
class Column:
    """The text's column or the label's: the one that the user named, or one with a usual name."""

    role: str
    usual: Sequence[Sequence[str]]
    chosen: str | None

    def candidates(self, names: Sequence[str]) -> list[int]:
        if exact := [at for at, name in enumerate(names) if name == self.chosen]:
            return exact
        folded = list(map(_fold, names))
        for group in self.usual if self.chosen is None else [[_fold(self.chosen)]]:
            if found := [at for at, name in enumerate(folded) if name in group]:
                return found
        return []

    def find(self, names: Sequence[str]) -> int:
        found, flag = self.candidates(names), f"--{self.role}-column"
        if len(found) == 1:
            return found[0]
        if found:
            rivals = [names[at].strip() for at in found]
            remedy = f"choose one with {flag}" if len(set(rivals)) > 1 else "rename one"
            raise ColumnError(
                f"the columns {listed(rivals)} could each be the {self.role}; {remedy}"
            )
        if self.chosen is not None:
            raise ColumnError(
                f'{flag} names "{excerpt(self.chosen)}", but the columns are {listed(names)}'
            )
        raise ColumnError(
            f"found no {self.role} column among {listed(names)}; name it with {flag}, or call it "
            f"{' or '.join(self.usual[0][:2])} in a header row"
        )


@dataclass(frozen=True)
class Layout:
    """Positions among a row's values."""

    text: int
    label: int | None
    marks: Mapping[int, str]
    """In place of `label`: a column of 0 and 1 for each label."""
    separator: re.Pattern[str] | None
    vector: int
    """The length of the list of 0 and 1 that the label column holds, if it holds such lists."""
    guarded: bool
    """The cells have the apostrophes that keep a spreadsheet from running them."""

    @property
    def last(self) -> int:
        return max(self.text, self.label or 0, *self.marks)

    def fill(self, row: Row, values: Sequence[object]) -> None:
        if self.guarded:
            values = [as_written(one) if isinstance(one, str) else one for one in values]
            row.cells = list(map(as_written, row.cells))
        text = values[self.text]
        row.text = cell_text(text)
        if isinstance(text, list | dict | bytes):
            row.problem = "the text is a list, an object or bytes; it must be one string"
        try:
            if self.label is not None:
                row.labels = parse_labels(values[self.label], self.separator, self.vector)
            elif self.marks:
                row.labels = self._marked(values)
        except LabelError as error:
            row.problem = str(error)

    def _marked(self, values: Sequence[object]) -> tuple[str, ...] | None:
        filled = {name: mark for at, name in self.marks.items() if (mark := as_mark(values[at]))}
        for name, mark in filled.items():
            if mark not in MARKS:
                raise LabelError(
                    f'the column "{excerpt(name)}" holds "{excerpt(mark)}", not 0 or 1'
                )
        return tuple(name for name, mark in filled.items() if MARKS[mark]) if filled else None


class ColumnFinder:
    """Finds the columns that a command needs in one file, and collects warnings about them."""

    def __init__(self, options: FileOptions, labelled: bool) -> None:
        self.options, self.labelled = options, labelled
        self.text = Column("text", _TEXT_NAMES, options.text_column)
        self.label = Column("label", _LABEL_NAMES, options.label_column)
        self.warnings: list[str] = []
        self.is_sheet = True
        self._marks: list[Column] = []
        self._vector = 0

    def find(self, names: Sequence[str]) -> Layout:
        text = self.text.find(names)
        marks = {(at := one.find(names)): names[at].strip() for one in self._marks}
        label = self.label.find(names) if self.labelled and not marks else None
        if text == label or text in marks:
            raise ColumnError(f'"{excerpt(names[text])}" cannot be both the text and the label')
        given = self.options.label_separator
        separator = re.compile(re.escape(given)) if given else None
        return Layout(text, label, marks, separator, self._vector, is_guarded(names, self.is_sheet))

    def look_for_marks(self, names: Sequence[str], head: Sequence[Sequence[object]]) -> None:
        """Labels may be marks of 0 and 1: a list under the label, or else a column for each."""
        if not self.labelled:
            return
        if own := self.label.candidates(names):
            self._vector = vector_length([row[own[0]] for row in head if own[0] < len(row)])
            if self._vector:
                self.warnings.append(
                    f"the labels are lists of 0 and 1, so they are read as {self._vector} "
                    f"columns, for the labels 0 to {self._vector - 1}"
                )
            return
        if self.label.chosen is not None:
            found = [name.strip() for name in self.label.chosen.split(",")]
        else:
            found = _mark_columns(names, head, self.text.candidates(names))
        if len(found) > 1:
            self._marks = [Column("label", (), name) for name in found]
            if self.label.chosen is None:
                self.warnings.append(
                    f"has no label column, so the columns of 0 and 1 are its labels: "
                    f"{listed(found)}; to choose, give --label-column one name, or several "
                    "with commas"
                )

    def forget_numbers(self) -> None:
        """Ignores columns chosen by number, which are meant for other files that have no header."""
        for column in self.text, self.label:
            if self.options.no_header and re.fullmatch(r"[\d, ]+-?", column.chosen or ""):
                column.chosen = None


def _mark_columns(
    names: Sequence[str], head: Sequence[Sequence[object]], texts: Sequence[int]
) -> list[str]:
    seen = {}
    for at, name in enumerate(names):
        cells = [mark for row in head if at < len(row) and (mark := as_mark(row[at]))]
        marks = [MARKS[cell] for cell in cells if cell in MARKS]
        # A mistyped cell must fail only its row, and not hide the whole column.
        mostly = 3 * len(marks) >= 2 * len(cells)
        if mostly and at not in texts and not _ROW_NUMBERS.fullmatch(_fold(name)):
            seen[name] = marks
    meanings = {mark for marks in seen.values() for mark in marks}
    if True not in meanings:
        return []
    # Where nobody types the zeros, an empty column is a label that the first rows lack.
    return [name for name, marks in seen.items() if marks or False not in meanings]


def _fold(name: str) -> str:
    return normalize(name).strip()
