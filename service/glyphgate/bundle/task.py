"""What a model's numbers mean: that a text has exactly one of the labels, or any number of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from glyphgate.errors import DataError
from glyphgate.text.display import excerpt
from glyphgate.text.ragged import Indexes

TINY = 1e-9
_SORTING_PAYS_FROM = 8
"""To pick more than one column in this many, a sort is quicker than a search for each."""

Scores = NDArray[np.floating[Any]]
"""A row for each text or window, and a column for each label."""
Choices = NDArray[Any]
"""An answer for each row: a label's position or, with several labels, a flag for each label."""
Ranked = tuple[int, ...]
"""The positions of an answer's labels, the most probable first."""


def log_odds(probabilities: NDArray[Any]) -> Scores:
    return np.log(np.maximum(probabilities, TINY) / np.maximum(1 - probabilities, TINY))  # type: ignore[no-any-return]


def logistic(odds: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))  # this form cannot overflow


def highest(scores: Scores, most: int = 0) -> Indexes:
    """The columns of each row's `most` highest scores, or of all, the highest first.

    Of equal scores the earlier column comes first, as it does in `Task.choose`.
    """
    if not 0 < most * _SORTING_PAYS_FROM < scores.shape[1]:
        return (-scores).argsort(axis=1, kind="stable")[:, : most or None]
    rest, rows = scores.copy(), np.arange(len(scores))
    columns = np.empty((len(scores), most), np.intp)
    for place in range(most):
        columns[:, place] = best = rest.argmax(axis=1)
        rest[rows, best] = -np.inf
    return columns


def ranks_of(labels: Indexes, scores: Scores) -> Indexes:
    """Each row's label's place in that row's ranking, from 0. A tie goes to the earlier label."""
    own = scores[np.arange(len(labels)), labels][:, None]
    is_earlier = np.arange(scores.shape[1]) < labels[:, None]
    return np.asarray(((scores > own) | (scores == own) & is_earlier).sum(axis=1))


@dataclass(frozen=True)
class Task:
    """Each text has exactly one label."""

    labels: Sequence[str]
    multi_label: ClassVar[bool] = False
    activation: ClassVar[str] = "Softmax"
    """The ONNX operator that `activate` stands for."""

    @staticmethod
    def of(labels: Sequence[str], multi_label: bool) -> "Task":
        return MultiLabelTask(labels) if multi_label else Task(labels)

    def activate(self, logits: Scores) -> Scores:
        powers = np.exp(logits - np.maximum.reduce(logits, 1, keepdims=True))
        powers /= np.add.reduce(powers, 1, keepdims=True)
        return np.asarray(powers)

    def logits(self, probabilities: Scores) -> Scores:
        return np.log(np.maximum(probabilities, TINY))

    def choose(self, probabilities: Scores) -> Choices:
        return np.asarray(probabilities.argmax(axis=1))

    def top_probability(self, probabilities: Scores) -> Scores:
        """The probability of what `choose` picks."""
        return np.asarray(np.maximum.reduce(probabilities, axis=1))

    def probability_of(self, probabilities: Scores, chosen: Choices) -> Scores:
        return np.asarray(probabilities[np.arange(len(chosen)), chosen])

    def lead(self, logits: Scores, chosen: Choices) -> Scores:
        """The margin of each chosen label's logit over the highest of the other labels'."""
        own, rest = (np.arange(len(chosen)), chosen), logits.copy()
        rest[own] = -np.inf
        return np.asarray(logits[own] - np.maximum.reduce(rest, axis=1))

    def aggregate(self, probabilities: Scores, shares: NDArray[np.float64]) -> Scores:
        """One text's probabilities, from its windows' and the share of the text that each adds."""
        return np.asarray(shares @ probabilities)

    def include(self, chosen: Choices, row: int, label: int) -> None:
        """Makes a label hold for one row."""
        chosen[row] = label

    def right(self, chosen: Choices, truth: Choices) -> NDArray[np.bool_]:
        return np.asarray(chosen == truth)

    def members(self, chosen: Choices) -> NDArray[np.bool_]:
        """A flag for each row and label."""
        return np.asarray(chosen[:, None] == np.arange(len(self.labels)))

    def top(self, chosen: Choices, probabilities: Scores) -> Indexes:
        """Each row's most probable label, or -1 where it has none."""
        return chosen

    def ranked(self, chosen: Choices, probabilities: Scores) -> list[Ranked]:
        return list(zip(chosen.tolist()))

    def truth(self, rows: Sequence[Sequence[str]], place: Callable[[int], object]) -> Choices:
        """From the labels of a file's rows. `place` names a row in the error."""
        positions = {label: position for position, label in enumerate(self.labels)}
        if strange := [row for row, names in enumerate(rows) if set(names) - positions.keys()]:
            name = next(name for name in rows[strange[0]] if name not in positions)
            raise DataError(
                f'{place(strange[0])}: the label "{excerpt(name)}" is not one of the '
                f"model's: {excerpt(', '.join(self.labels), 300)} (rows with such a label: "
                f"{len(strange):,}); check that it is the right model, rename the labels, or "
                "choose another column with --label-column"
            )
        return self._choices([[positions[name] for name in names] for names in rows])

    def _choices(self, rows: Sequence[Sequence[int]]) -> Choices:
        return np.array([only for (only,) in rows], np.intp)


class MultiLabelTask(Task):
    """Each label holds or not on its own, and an answer is right if its whole set is."""

    multi_label = True
    activation = "Sigmoid"

    def activate(self, logits: Scores) -> Scores:
        return logistic(logits)

    def logits(self, probabilities: Scores) -> Scores:
        return log_odds(probabilities)

    def choose(self, probabilities: Scores) -> Choices:
        return probabilities > 0.5

    def top_probability(self, probabilities: Scores) -> Scores:
        return np.asarray(np.maximum(probabilities, 1 - probabilities).prod(axis=1))

    def probability_of(self, probabilities: Scores, chosen: Choices) -> Scores:
        return np.asarray(np.where(chosen, probabilities, 1 - probabilities).prod(axis=1))

    def lead(self, logits: Scores, chosen: Choices) -> Scores:
        return np.asarray(np.where(chosen, logits, -logits).min(axis=1))

    def aggregate(self, probabilities: Scores, shares: NDArray[np.float64]) -> Scores:
        return np.asarray(probabilities[shares > 0].max(axis=0))

    def include(self, chosen: Choices, row: int, label: int) -> None:
        chosen[row, label] = True

    def right(self, chosen: Choices, truth: Choices) -> NDArray[np.bool_]:
        return np.asarray((chosen == truth).all(axis=1))

    def members(self, chosen: Choices) -> NDArray[np.bool_]:
        return chosen

    def top(self, chosen: Choices, probabilities: Scores) -> Indexes:
        best = np.where(chosen, probabilities, -1).argmax(axis=1)
        return np.where(chosen.any(axis=1), best, -1)

    def ranked(self, chosen: Choices, probabilities: Scores) -> list[Ranked]:
        rows, labels = chosen.nonzero()
        ordered = labels[np.lexsort([-probabilities[rows, labels], rows])].tolist()
        bounds = rows.searchsorted(np.arange(len(chosen) + 1)).tolist()
        return [tuple(ordered[first:end]) for first, end in pairwise(bounds)]

    def _choices(self, rows: Sequence[Sequence[int]]) -> Choices:
        flags = np.zeros((len(rows), len(self.labels)), np.bool_)
        for row, labels in enumerate(rows):
            flags[row, labels] = True
        return flags
