"""`--map OLD=NEW`: labels that were renamed or merged since rows, rules or a bundle were made."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.errors import SettingsError
from glyphgate.files.levels import is_within, starts_of
from glyphgate.files.table import Row, listed
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.text.display import excerpt


@dataclass(frozen=True)
class LabelMap:
    """No new name is also an old one, so what has the new names already stays as it is."""

    names: Mapping[str, str] = field(default_factory=dict)
    separator: str = ""
    """Where labels have levels, an old name also moves every label below it."""

    @classmethod
    def parse(cls, flags: Sequence[str] | None) -> "LabelMap":
        names = {}
        for flag in flags or ():
            old, _, new = (part.strip() for part in flag.rpartition("="))
            if not (old and new):
                raise SettingsError(
                    f"--map {excerpt(flag)}: give OLD=NEW, and repeat the flag for each label"
                )
            if old != new:
                names[old] = new
        _refuse_chains(names.keys() & names.values())
        return cls(names)

    def with_levels(self, separator: str) -> "LabelMap":
        return replace(self, separator=separator or self.separator)

    def __call__(self, label: str) -> str:
        """The longest old name that starts the label decides."""
        for old in reversed(starts_of(label, self.separator)):
            new = self.names.get(old)
            # A label that becomes its own child leaves its other children where they are.
            if new and (old == label or not is_within(new, old, self.separator)):
                return new + label[len(old) :]
        return label

    def branch(self, branch: str, label: str) -> str:
        """The new name of a branch above `label`. Empty if the map takes the label out of it."""
        starts = starts_of(self(label), self.separator)
        return next((name for name in (self(branch), branch) if name in starts), "")

    def each(self, labels: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self, labels)))

    def known(self, labels: Iterable[str] = ()) -> set[str]:
        """The spellings for a reader of rows to prefer."""
        own = {*labels}
        before = {
            old + label[len(new) :]
            for old, new in self.names.items()
            for label in own
            if is_within(label, new, self.separator)
        }
        return {*own, *map(self, own), *before, *self.names, *self.names.values()}

    def rename(self, rows: Sequence[Row], labels: Iterable[str]) -> None:
        """An old name that neither the rows nor a bundle's `labels` have is refused as a slip."""
        found = {*labels, *(label for row in rows for label in row.labels or ())}
        starts = {start for label in found for start in starts_of(label, self.separator)}
        if strange := [old for old in self.names if old not in starts]:
            raise SettingsError(
                f"--map: no row or bundle has the label {listed(strange)}; they have "
                f"{listed(sorted(found))}"
            )
        _refuse_chains([new for new in self.each(found) if self(new) != new])
        for row in rows:
            row.labels = row.labels and self.each(row.labels)
            row.teacher_labels = row.teacher_labels and self.each(row.teacher_labels)

    def task(self, old: Task) -> Task:
        if len(labels := self.each(old.labels)) < 2:
            raise SettingsError("--map leaves only one label; a classifier needs at least two")
        return Task.of(list(labels), old.multi_label)

    def sources(self, old: Sequence[str]) -> dict[str, list[int]]:
        """For each new label, the positions of the old ones that it takes the place of."""
        positions: dict[str, list[int]] = {}
        for at, label in enumerate(old):
            positions.setdefault(self(label), []).append(at)
        return positions

    def scores(self, old: Task, scores: Scores) -> Scores:
        """A merged label takes its best score, so the answer stays the one that was given."""
        columns = [scores[:, own].max(axis=1) for own in self.sources(old.labels).values()]
        return np.stack(columns, axis=1)

    def choices(self, old: Task, chosen: Choices) -> Choices:
        return self.task(old).choose(self.scores(old, old.members(chosen).astype(float)))

    def rules(self, path: Path, labels: Collection[str]) -> RuleSet:
        """A rule file with either set of names, for a bundle with `labels`."""
        meaning = {self(label): label for label in labels}
        names = {label: label for label in labels}
        for name in sorted(self.known(labels)):
            if self(name) in meaning:
                names.setdefault(name, meaning[self(name)])
        found = RuleSet.load(path, list(names))
        rules = [rule.model_copy(update={"label": names[rule.label]}) for rule in found.rules]
        return RuleSet(rules, found.files) if self.names else found


def _refuse_chains(both: Collection[str]) -> None:
    if both:
        raise SettingsError(
            f"--map: {listed(sorted(both))} would be both an old name and a new one; map each old "
            "label straight to its last name"
        )
