"""For labels with levels: how much is settled down to each level, and how much of that wrongly."""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from glyphgate.bundle.task import Choices, Task
from glyphgate.files.levels import is_within, starts_of
from glyphgate.report.grid import Cell, Grid, percent
from glyphgate.report.statistics import Flags, Share, share


@dataclass(frozen=True)
class LevelScore:
    level: int
    """Counted from 1, at the root."""
    labels: int
    """How many there are, when each is cut after this level."""
    accuracy: Share | None
    settled: Share | None
    """The rows that need no review, or have a branch of this depth."""
    error: Share | None
    """Among those."""


@dataclass(frozen=True)
class LevelledAnswers:
    task: Task
    separator: str
    truth: Choices
    labels: Choices
    needs_review: Flags
    branches: Mapping[int, str]
    """Of the rows that need review and have one."""

    @property
    def wrong_branches(self) -> Flags:
        """A flag for each of `branches`."""
        truth, separator = self._names(self.truth), self.separator
        held = (
            any(is_within(label, branch, separator) for label in truth[row])
            for row, branch in self.branches.items()
        )
        return ~np.fromiter(held, np.bool_)

    def scores(self) -> list[LevelScore]:
        """None of them for labels without levels."""
        starts = {label: starts_of(label, self.separator) for label in self.task.labels}
        if (depth := max(map(len, starts.values()))) == 1:
            return []
        truth, said = self._names(self.truth), self._names(self.labels)
        scores = []
        for level in range(1, depth + 1):
            cut = {label: own[:level][-1] for label, own in starts.items()}
            true = [{cut[label] for label in own} for own in truth]
            given = [{cut[label] for label in own} for own in said]
            right = np.fromiter(map(operator.eq, true, given), np.bool_)
            settled, wrong = ~self.needs_review, ~right
            for row, branch in self.branches.items():
                if len(own := starts_of(branch, self.separator)) >= level:
                    settled[row], wrong[row] = True, own[level - 1] not in true[row]
            shares = share(right), share(settled), share(wrong[settled])
            scores.append(LevelScore(level, len(set(cut.values())), *shares))
        return scores

    def _names(self, chosen: Choices) -> list[Collection[str]]:
        return [list(compress(self.task.labels, own)) for own in self.task.members(chosen).tolist()]


def level_grid(scores: Sequence[LevelScore]) -> Grid:
    rows: list[list[Cell]] = [
        [str(one.level), f"{one.labels:,}", *map(percent, (one.accuracy, one.settled, one.error))]
        for one in scores
    ]
    header = ["Level", "Labels", "Accuracy", "Settled", "Wrong if settled"]
    return Grid("By level: an answer settles it, or the answer's branch does", header, rows)
