"""Opinions that were worked out beforehand, such as those of models that left each row out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glyphgate.bundle.task import Scores, Task
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.reading import Flags, Opinion, Readings
from glyphgate.gate.scripts import Readability, usual_scripts
from glyphgate.text.marks import usual_marks
from glyphgate.text.normalize import Normalization, TextBatch


@dataclass(frozen=True)
class Opinions:
    """Columns with a row for each text, and labels in the task's order.

    For each that is None, the bundle's own lexicon or model reads the texts. Both views of a text
    with marks get that text's row.
    """

    lexicon: Scores | None = None
    """Logits, as `Phrases.scores`."""
    familiarity: Scores | None = None
    model: Scores | None = None
    """Probabilities, as are the expert's."""
    model_readable: Flags | None = None
    """False where the model knows too few of a text's characters."""
    expert: Scores | None = None

    def onto(self, readings: Readings, task: Task, parameters: GateParameters) -> Readings:
        """With these in place of what the readings hold."""
        owners, phrases, model = readings.owners, readings.phrases, readings.model
        if self.lexicon is not None:
            phrases = replace(phrases, scores=np.asarray(self.lexicon, float)[owners])
        if self.familiarity is not None:
            phrases = replace(phrases, familiarity=np.asarray(self.familiarity, float)[owners])
        readings = replace(readings, phrases=phrases)
        if self.model is None and self.expert is None and self.model_readable is None:
            return readings
        in_script = Readability(parameters.scripts).alphabet().readable(readings.texts)
        if self.model is not None:
            model = opinion_of(task, self.model[owners], in_script)
        if model and self.model_readable is not None:
            model = replace(model, readable=model.readable & self.model_readable[owners])
        expert = None if self.expert is None else opinion_of(task, self.expert[owners], in_script)
        return replace(readings, model=model, expert=expert)


def opinion_of(task: Task, probabilities: Scores, readable: Flags) -> Opinion:
    zeros = np.zeros(len(readable))
    probabilities = probabilities.astype(np.float64)
    return Opinion(probabilities, task.choose(probabilities), readable, zeros, zeros)


def unfitted_gate(texts: Sequence[str], normalization: Normalization) -> GateParameters:
    """With the scripts and marks of the dev texts, which decide how those are read."""
    scripts = usual_scripts(TextBatch(texts, normalization))
    return GateParameters(scripts=scripts, marks=usual_marks(texts))
