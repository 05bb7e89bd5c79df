"""The column of the text or of the label, by its usual names or by those that were chosen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from glyphgate.errors import DataError
from glyphgate.files.table import listed
from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

_OWN_COLUMNS = "receipts", "teacher_label"


class ColumnError(DataError):
    """No column, or more than one, could be the one that is needed."""


@dataclass
class Column:
    """The text's column or the label's: the one that the user named, or one with a usual name."""

    role: str
    usual: Sequence[Sequence[str]]
    chosen: str | None

    def wanted(self, names: Sequence[str]) -> list[str]:
        """The names that were chosen. Commas part them, unless a column has the whole name."""
        if self.chosen is None:
            return []
        if Column.candidates(self, names):
            return [self.chosen]
        return [name.strip() for name in re.split("[,，]", self.chosen)]

    def candidates(self, names: Sequence[str]) -> list[int]:
        if exact := [at for at, name in enumerate(names) if name == self.chosen]:
            return exact
        folded = list(map(fold, names))
        for group in self.usual if self.chosen is None else [[fold(self.chosen)]]:
            if found := [at for at, name in enumerate(folded) if name in group]:
                return found
        return []

    def is_among(self, names: Sequence[str]) -> bool:
        """Whether the column is there or, if several were chosen, the first of them."""
        first = [Column(self.role, (), one) for one in self.wanted(names)[:1]]
        return any(one.candidates(names) for one in first or [self])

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


@dataclass
class TextColumn(Column):
    """Several may be named, and are then joined into one text."""

    fields: Sequence[str] = ()
    """The model's, which hold unless some are chosen."""

    def wanted(self, names: Sequence[str]) -> list[str]:
        wanted = super().wanted(names) or list(self.fields)
        if is_joined(names) and not all(self._named(one).candidates(names) for one in wanted):
            return ["text"]
        return wanted

    def candidates(self, names: Sequence[str]) -> list[int]:
        found = [at for one in self.wanted(names) for at in self._named(one).candidates(names)]
        return found or super().candidates(names)

    def find_all(self, names: Sequence[str]) -> list[int]:
        if not (wanted := self.wanted(names)):
            return [self.find(names)]
        lacking = [one for one in wanted if not self._named(one).candidates(names)]
        if lacking and self.chosen is None:
            raise ColumnError(
                f"the model reads the columns {listed(wanted)} as one text, and {listed(lacking)} "
                f"is not among {listed(names)}; add it, or choose this file's with --text-column"
            )
        found = [self._named(one).find(names) for one in wanted]
        if len(set(found)) < len(found):
            raise ColumnError("--text-column names a column twice")
        return found

    def _named(self, name: str) -> Column:
        return Column(self.role, (), name)


def is_joined(names: Sequence[str]) -> bool:
    """Whether we wrote the file, and so with each text and each label in one column."""
    return "text" in names and any(name in names for name in _OWN_COLUMNS)


def fold(name: str) -> str:
    return normalize(name).strip()
