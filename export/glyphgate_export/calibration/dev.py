"""The dev rows as one way of serving read them, and what the gate would make of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.gate.lexicon.lexicon import Phrases
from glyphgate.gate.parameters import Blend
from glyphgate.gate.reading import Readings
from glyphgate.gate.reliability import Signals, blended, confidence, signals
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.bound import Judged
from glyphgate_export.calibration.regression import fit_blend


@dataclass
class Verdicts:
    """Columns, with an entry for each dev row."""

    reliability: NDArray[np.float64]
    """From a fit that did not see the row; -1 where the gate could never accept it."""
    wrong: NDArray[np.bool_]
    top: Indexes
    """The answer's surest label."""

    def among(self, labels: list[int]) -> Judged:
        rows = np.isin(self.top, labels) & (self.reliability >= 0)
        return Judged(self.reliability[rows], self.wrong[rows])

    def but(self, rows: NDArray[np.bool_], other: "Verdicts") -> "Verdicts":
        """With the other's in these rows."""
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return Verdicts(*(np.where(rows, new, old) for new, old in pairs))


class DevReading:
    def __init__(self, task: Task, readings: Readings, found: Phrases, truth: Choices) -> None:
        self.task, self.readings, self.found, self.truth = task, readings, found, truth
        self.signals = signals(task, readings, found.scores)
        self.first = self.verdicts(readings.probabilities)
        """The model's own."""
        self.expert: Scores | None = None
        """Its probabilities; filler in the rows that it did not read."""

    def signals_of(self, rows: Indexes) -> Signals:
        return Signals(*(signal[rows] for signal in self.signals))

    def verdicts(self, probabilities: Scores, blend: Blend | None = None) -> Verdicts:
        """With the `blend` that gave these probabilities, they have a reliability."""
        task, chosen = self.task, self.task.choose(probabilities)
        trust = (
            confidence(task, blend, probabilities, chosen) if blend else np.full(len(chosen), -1.0)
        )
        return Verdicts(trust, ~task.right(chosen, self.truth), task.top(chosen, probabilities))

    def fit_blend(self, rows: Indexes, with_expert: bool) -> Blend:
        opinions = [self.task.logits(self.readings.probabilities[rows]), self.found.scores[rows]]
        if with_expert and self.expert is not None:
            opinions.append(self.task.logits(self.expert[rows]))
        return fit_blend(self.task, opinions, self.truth[rows])

    def blended(self, blend: Blend, rows: Indexes) -> Scores:
        expert = self.expert[rows] if blend.expert and self.expert is not None else None
        model = self.readings.probabilities[rows]
        return blended(self.task, blend, model, self.found.scores[rows], expert)
