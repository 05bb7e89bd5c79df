"""Finds the columns of one file, from their names and its first rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

from glyphgate.files.columns.column import Column, ColumnError, TextColumn, fold, is_joined
from glyphgate.files.columns.layout import Layout
from glyphgate.files.columns.more_text import choices, other_halves, wordy_columns
from glyphgate.files.formulas import is_guarded
from glyphgate.files.labels import (
    MARKS,
    TAXONOMY,
    as_mark,
    hash_separator,
    is_taxonomy,
    vector_length,
)
from glyphgate.files.levels import USUAL_SEPARATOR, are_names
from glyphgate.files.table import FileOptions, RowFormat, cell_text, listed
from glyphgate.text.display import excerpt

# The second group counts only where a file has none of the first.
_TEXT_NAMES = (
    ("text", "review", "sentence", "content", "text_a", "评论", "文本", "内容"),
    ("data",),
)
_LABEL_NAMES = (("label", "标签"), ("labels",))
_DOCCANO_COLUMNS = {"id", "text", "label", "comments"}, {"id", "data", "label"}
_ROW_NUMBERS = re.compile(r"|index|unnamed.*|(.*[_ ])?id|__.*|序号|编号")


class ColumnFinder:
    """Finds the columns that a command needs in one file, and collects warnings about them."""

    def __init__(self, options: FileOptions, labelled: bool) -> None:
        self.options, self.labelled = options, labelled
        fields = () if options.text_column or options.no_header else options.remembered.fields
        self.text = TextColumn("text", _TEXT_NAMES, options.text_column, fields)
        self.label = Column("label", _LABEL_NAMES, options.label_column)
        self.level_separator = options.level_separator or options.remembered.level_separator
        self.warnings: list[str] = []
        self.is_sheet = True
        self._fields = fields
        self._marks: list[Column] = []
        self._levels: list[Column] = []
        self._vector = 0
        self._separator: re.Pattern[str] | None = None

    @property
    def row_format(self) -> RowFormat:
        return RowFormat(self._fields, self.level_separator)

    def find(self, names: Sequence[str]) -> Layout:
        texts = self.text.find_all(names)
        if len(texts) > 1 and not (self.options.no_header and self.is_sheet):
            self._fields = tuple(names[at].strip() for at in texts)
        marks = {(at := one.find(names)): names[at].strip() for one in self._marks}
        levels = [one.find(names) for one in self._levels]
        label = self.label.find(names) if self.labelled and not (marks or levels) else None
        if both := [at for at in texts if at in (label, *marks, *levels)]:
            raise ColumnError(f'"{excerpt(names[both[0]])}" cannot be both the text and the label')
        return Layout(
            texts,
            label,
            marks,
            levels,
            self._separator,
            self.level_separator,
            self._vector,
            is_guarded(names, self.is_sheet),
        )

    def look_over(self, names: Sequence[str], head: Sequence[Sequence[object]]) -> None:
        """Decides from the first rows what the columns' names leave open."""
        columns = [[row[at] for row in head if at < len(row)] for at in range(len(names))]
        self.expect_own_file(names)
        if not self.options.takes_flags and set(self.text.fields).isdisjoint(names):
            self.text.fields = ()
        if self.labelled:
            self._look_at_labels(names, columns)
        if self.options.takes_flags and not (self.text.wanted(names) or is_joined(names)):
            self._look_for_more_text(names, [list(map(cell_text, own)) for own in columns])

    def _look_for_more_text(self, names: Sequence[str], columns: Sequence[Sequence[str]]) -> None:
        if not (texts := self.text.candidates(names)):
            if len(halves := other_halves(names, columns)) > 1:
                raise ColumnError(
                    f"found no text column among {listed(names)}; "
                    f"{choices(names, halves[-1], halves[:-1])}"
                )
            return
        labels = [self.label, *self._marks, *self._levels]
        used = {texts[0], *(at for one in labels for at in one.candidates(names))}
        if others := sorted({*texts, *other_halves(names, columns)} - used):
            rivals = [names[at].strip() for at in sorted([texts[0], *others])]
            if len(set(rivals)) == len(rivals):  # or else `find` asks to rename one
                raise ColumnError(
                    f"the columns {listed(rivals)} could each be the text; "
                    f"{choices(names, texts[0], others)}"
                )
        elif others := sorted(set(wordy_columns(names, columns)) - used):
            self.warnings.append(
                f'only "{excerpt(names[texts[0]])}" is read, though there is also text under '
                f"{listed([names[at] for at in others])}; {choices(names, texts[0], others)}"
            )

    def _look_at_labels(self, names: Sequence[str], columns: Sequence[Sequence[object]]) -> None:
        """They may be in one column, in one for each level, or in marks of 0 and 1."""
        own = self.label.candidates(names)
        values = columns[own[0]] if own else []
        self._separator = self._label_separator(names, values)
        if own:
            if any(map(is_taxonomy, values)):
                self.level_separator = self.level_separator or TAXONOMY
            self._vector = vector_length(values)
            if self._vector:
                self.warnings.append(
                    f"the labels are lists of 0 and 1, so they are read as {self._vector} "
                    f"columns, for the labels 0 to {self._vector - 1}"
                )
            return
        found = self.label.wanted(names) or _mark_columns(
            names, columns, self.text.candidates(names)
        )
        if len(found) < 2:
            return
        several = [Column("label", (), name) for name in found]
        cells = [
            [cell_text(value) for at in one.candidates(names) for value in columns[at]]
            for one in several
        ]
        are_marks = all(_mostly_marks(own) is not None for own in cells)
        if not are_marks and (self.level_separator or are_names(cells)):
            self._levels, self.level_separator = several, self.level_separator or USUAL_SEPARATOR
            return
        self._marks = several
        if self.label.chosen is None:
            self.warnings.append(
                f"has no label column, so the columns of 0 and 1 are its labels: "
                f"{listed(found)}; to choose, give --label-column one name, or several "
                "with commas"
            )

    def _label_separator(
        self, names: Sequence[str], values: Sequence[object]
    ) -> re.Pattern[str] | None:
        given, folded = self.options.label_separator, set(map(fold, names))
        is_doccanos = self.is_sheet and any(own <= folded for own in _DOCCANO_COLUMNS)
        if given == "#" or (is_doccanos and not given and self.level_separator != "#"):
            return hash_separator(cell_text(value).strip() for value in values)
        return re.compile(re.escape(given)) if given else None

    def forget_numbers(self) -> None:
        """Ignores columns chosen by number, which are meant for other files that have no header."""
        for column in self.text, self.label:
            if self.options.no_header and re.fullmatch(r"[\d, ]+-?", column.chosen or ""):
                column.chosen = None
        if self.text.chosen is None:
            self._fields = self.text.fields = self.options.remembered.fields

    def expect_own_file(self, names: Sequence[str], labels: Sequence[str] = ()) -> None:
        """A queue is read as we wrote it, whatever flags the command's other files need.

        `labels` are further names that --label-column may choose.
        """
        if is_joined(names):
            self.forget_numbers()
            self.options = replace(self.options, no_header=False, delimiter=None)
            if not self.label.candidates([*names, *labels]):
                self.label.chosen = None

    def enter(self, key: str) -> None:
        """The rows are what lies under `key`, which a flag may have put before their columns."""
        for column in self.text, self.label:
            if column.chosen:
                column.chosen = re.sub(rf"(^|(?<=[,，])){re.escape(key)}\.", "", column.chosen)


def _mostly_marks(values: Sequence[object]) -> list[bool] | None:
    """A mistyped cell must fail only its row, and not hide the whole column."""
    cells = list(filter(None, map(as_mark, values)))
    marks = [MARKS[cell] for cell in cells if cell in MARKS]
    return marks if 3 * len(marks) >= 2 * len(cells) else None


def _mark_columns(
    names: Sequence[str], columns: Sequence[Sequence[object]], texts: Sequence[int]
) -> list[str]:
    seen = {}
    for at, name in enumerate(names):
        is_free = at not in texts and not _ROW_NUMBERS.fullmatch(fold(name))
        if is_free and (marks := _mostly_marks(columns[at])) is not None:
            seen[name] = marks
    meanings = {mark for marks in seen.values() for mark in marks}
    if True not in meanings:
        return []
    # Where nobody types the zeros, an empty column is a label that the first rows lack.
    return [name for name, marks in seen.items() if marks or False not in meanings]
