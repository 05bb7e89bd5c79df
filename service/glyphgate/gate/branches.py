"""Labels with levels: where a label is in doubt, the gate may stand behind one of its ancestors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glyphgate.bundle.task import Scores, Task
from glyphgate.files.levels import starts_of
from glyphgate.gate.reading import Flags
from glyphgate.gate.scorers import Floats
from glyphgate.text.ragged import Indexes

NO_BRANCH = -1


class Branches(NamedTuple):
    """For each row in doubt, the deepest branch that reaches the bundle's threshold."""

    names: Sequence[str]
    positions: Indexes
    """In `names`, or `NO_BRANCH`."""
    scores: Floats
    """The probability that the text belongs there."""
    given: Flags
    """False where there is none, or where audits have raised the threshold over its score."""

    def named(self, rows: Flags) -> dict[int, str]:
        names = map(self.names.__getitem__, self.positions[rows].tolist())
        return dict(zip(rows.nonzero()[0].tolist(), names, strict=True))


class Tree:
    """A branch is a start of some label, by whole levels, that has another label below it."""

    def __init__(self, task: Task, separator: str) -> None:
        self._task = task
        starts = [starts_of(label, separator) for label in task.labels]
        self.names = list(dict.fromkeys(start for own in starts for start in own[:-1]))
        places = {name: at for at, name in enumerate(self.names)}
        paths = [[places[start] for start in own if start in places] for own in starts]
        self._paths = _padded([*paths, []])
        """For each label, and last for an answer with none: its branches from the root down."""
        self._holds = np.zeros((len(self.names) + 1, len(task.labels)), np.bool_)
        """For each branch, and last for `NO_BRANCH`: the labels in it."""
        for label, path in enumerate(paths):
            self._holds[path, label] = True

    def scores(self, final: Scores, tops: Indexes) -> Floats:
        """The probability of each branch above each row's label, in a column for each level."""
        # A matrix product would round a text differently in another batch.
        inside = final[:, None] * self._holds[self._paths[tops]]
        chances = 1 - (1 - inside).prod(axis=2) if self._task.multi_label else inside.sum(axis=2)
        return np.where(self._paths[tops] == NO_BRANCH, -np.inf, np.minimum(chances, 1))

    def holds(self, members: Flags, tops: Indexes) -> Flags:
        """Whether each of those branches has one of the labels that `members` flags."""
        return np.asarray((members[:, None] & self._holds[self._paths[tops]]).any(axis=2))

    def decide(
        self, final: Scores, tops: Indexes, rows: Indexes, threshold: float, raised: float
    ) -> Branches:
        """For the `rows` whose only fault is a doubtful label."""
        positions, scores = np.full(len(tops), NO_BRANCH), np.zeros(len(tops))
        if len(rows):
            chances = self.scores(final[rows], tops[rows])
            depths = (chances >= threshold).sum(axis=1)  # a parent is never less likely
            rows, last = rows[sure := depths.nonzero()[0]], depths[sure] - 1
            positions[rows], scores[rows] = self._paths[tops[rows], last], chances[sure, last]
        given = (positions != NO_BRANCH) & (scores >= raised)
        return Branches(self.names, positions, scores, given)


def _padded(paths: Sequence[list[int]]) -> Indexes:
    depth = max(1, *map(len, paths))
    return np.array([path + [NO_BRANCH] * (depth - len(path)) for path in paths], np.intp)
