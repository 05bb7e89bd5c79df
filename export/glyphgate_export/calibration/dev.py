"""The dev rows as one way of serving read them, and what the gate would make of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.gate.lexicon.lexicon import Phrases
from glyphgate.gate.parameters import Blend
from glyphgate.gate.reading import Readings
from glyphgate.gate.reliability import blended, confidence
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.bound import Judged
from glyphgate_export.calibration.regression import fit_blend

NEVER = -1.0
"""The confidence of a row that the gate could not accept."""


@dataclass
class Verdicts:
    """Columns, with an entry for each dev row, from a fit that did not see the row."""

    final: Scores
    confidence: NDArray[np.float64]
    wrong: NDArray[np.bool_]
    top: Indexes
    """The answer's most probable label."""

    def among(self, labels: list[int]) -> Judged:
        rows = np.isin(self.top, labels) & (self.confidence > NEVER)
        return Judged(self.confidence[rows], self.wrong[rows])

    def but(self, rows: NDArray[np.bool_], other: "Verdicts") -> "Verdicts":
        """With the other's in these rows."""
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return Verdicts(*(np.where(rows, new.T, old.T).T for new, old in pairs))


class DevReading:
    def __init__(self, task: Task, readings: Readings, found: Phrases, truth: Choices) -> None:
        self.task, self.readings, self.found, self.truth = task, readings, found, truth
        self.expert: Scores | None = None
        """Its probabilities; filler in the rows that it did not read."""

    @property
    def model_accuracy(self) -> float:
        return float(self.task.right(self.readings.labels, self.truth).mean())

    def verdicts(self, final: Scores, blend: Blend, eligible: NDArray[np.bool_]) -> Verdicts:
        task, chosen = self.task, self.task.choose(final)
        trust = np.where(eligible, confidence(task, blend, final, chosen), NEVER)
        return Verdicts(final, trust, ~task.right(chosen, self.truth), task.top(chosen, final))

    def fit_blend(self, rows: Indexes) -> Blend:
        """With the expert's opinion, once there is one."""
        opinions = [self.task.logits(self.readings.probabilities[rows]), self.found.scores[rows]]
        if self.expert is not None:
            opinions.append(self.task.logits(self.expert[rows]))
        return fit_blend(self.task, opinions, self.truth[rows])

    def blended(self, blend: Blend, rows: Indexes) -> Scores:
        expert = None if self.expert is None else self.expert[rows]
        model = self.readings.probabilities[rows]
        return blended(self.task, blend, model, self.found.scores[rows], expert)
