"""The one table of thresholds, by rung and label, with one more for branches."""

import numpy as np

from glyphgate.bundle.task import Task
from glyphgate.gate.parameters import CLOSED, RUNGS, GateParameters, Rung
from glyphgate.gate.reading import Readings
from glyphgate.gate.scorers import LEXICON_RUNG, Floats, Score


class Thresholds:
    def __init__(self, task: Task, parameters: GateParameters) -> None:
        self._task = task
        rungs = [parameters.rungs.get(name, Rung(threshold=CLOSED)) for name in RUNGS]
        self._table = np.array([rung.thresholds(task.labels) for rung in rungs])
        self.branch = parameters.branch.threshold if parameters.branch else CLOSED

    def of(self, readings: Readings, score: Score, rung: int) -> Floats:
        """For each row, the `gate_score` that it needs."""
        thresholds: Floats = self._table[rung].take(self._task.top(score.labels, score.final))
        if rung != LEXICON_RUNG and (model := readings.model):
            for row, passage in model.passages.items():
                # That one passage is harmless after all says nothing of the rest of the text.
                needed = passage.needed if score.labels[row] == model.labels[row] else CLOSED
                thresholds[row] = max(thresholds[row], needed)
        return thresholds
