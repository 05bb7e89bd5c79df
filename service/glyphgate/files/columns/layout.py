"""Takes a row's text and labels from its values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glyphgate.files.formulas import as_written
from glyphgate.files.labels import (
    MARKS,
    LabelError,
    as_mark,
    parse_labels,
)
from glyphgate.files.levels import join_levels
from glyphgate.files.table import Row, cell_text
from glyphgate.text.display import excerpt

FIELD_SEPARATOR = "\n"


@dataclass(frozen=True)
class Layout:
    """Positions among a row's values."""

    texts: Sequence[int]
    label: int | None
    marks: Mapping[int, str]
    """In place of `label`: a column of 0 and 1 for each label."""
    levels: Sequence[int]
    """In place of `label`: a column for each of its levels."""
    separator: re.Pattern[str] | None
    level_separator: str
    vector: int
    """The length of the list of 0 and 1 that the label column holds, if it holds such lists."""
    guarded: bool
    """The cells have the apostrophes that keep a spreadsheet from running them."""

    @property
    def last(self) -> int:
        return max(*self.texts, self.label or 0, *self.marks, *self.levels)

    @property
    def last_needed(self) -> int:
        """A text's later columns and a label's deeper levels may be blank."""
        return max(self.texts[0], self.label or 0, *self.marks, *self.levels[:1])

    def fill(self, row: Row, values: Sequence[object]) -> None:
        if self.guarded:
            values = [as_written(one) if isinstance(one, str) else one for one in values]
            row.cells = list(map(as_written, row.cells))
        texts = []
        for at in self.texts:
            texts.append(cell_text(text := values[at]))
            if isinstance(text, (list, dict, bytes)):
                row.problem = (
                    "the text is a list, an object or bytes; it must be one string. In JSON, "
                    "--text-column reaches a nested key with dots, as in fields.text"
                )
        row.text = FIELD_SEPARATOR.join(texts)
        try:
            if self.label is not None:
                row.labels = parse_labels(
                    values[self.label], self.separator, self.vector, self.level_separator
                )
            elif self.levels:
                levels = [parse_labels(values[at], self.separator) for at in self.levels]
                row.labels = join_levels(levels, self.level_separator)
            elif self.marks:
                row.labels = self._marked(values)
        except LabelError as error:
            row.problem = str(error)

    def _marked(self, values: Sequence[object]) -> tuple[str, ...] | None:
        filled = {name: mark for at, name in self.marks.items() if (mark := as_mark(values[at]))}
        for name, mark in filled.items():
            if mark not in MARKS:
                raise LabelError(
                    f'the column "{excerpt(name)}" holds "{excerpt(mark)}", not 0 or 1; if the '
                    "columns are the levels of one label, give a --level-separator to join them"
                )
        return tuple(name for name, mark in filled.items() if MARKS[mark]) if filled else None
