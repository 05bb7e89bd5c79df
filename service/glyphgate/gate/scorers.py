"""From the opinions up to a rung to one distribution over the labels, and one confidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task, log_odds, logistic
from glyphgate.gate.lexicon.lexicon import Phrases
from glyphgate.gate.parameters import Blend, Coefficients
from glyphgate.gate.reading import Flags, Opinion, Readings

LEXICON_RUNG, MODEL_RUNG, EXPERT_RUNG = range(3)
"""Positions in `RUNGS`."""
# Dev data seldom held a text over a window, so a regression must not be carried further than that.
_LONGEST = 512

Floats = NDArray[np.float64]


@dataclass(slots=True)
class Score:
    """Columns, with a row for each view."""

    final: Scores
    labels: Choices
    confidence: Floats
    """The probability that `labels` is right."""
    probabilities: Scores
    model_labels: Choices
    """These two are the model's own. At the other rungs they are `final` and its labels."""
    reliability: Floats
    """The probability that `model_labels` is right; 0 for a text that cannot be read."""
    gate_score: Floats
    """What a calibrated threshold applies to."""


def opinion_logits(task: Task, readings: Readings, rung: int) -> list[Scores]:
    """One for each rung up to this one. The expert speaks for a model that cannot read a text."""
    logits: list[Scores] = [readings.phrases.scores]
    model, expert = readings.model, readings.expert
    if model and rung >= MODEL_RUNG:
        logits.append(task.logits(model.probabilities))
        if expert and rung == EXPERT_RUNG:
            logits.append(task.logits(expert.probabilities))
            logits[MODEL_RUNG] = np.where(model.readable[:, None], *logits[MODEL_RUNG:])
    return logits


class Scorer:
    """Scores the final distribution, in which the opinions' logits add up."""

    judges_final = True

    def __init__(self, task: Task, blend: Blend, rung: int) -> None:
        self._task, self._blend, self._rung = task, blend, rung
        self._biases = np.array(blend.biases or 0.0)

    def final(self, readings: Readings) -> Scores:
        return self.blended(opinion_logits(self._task, readings, self._rung))

    def blended(self, logits: list[Scores]) -> Scores:
        blend = self._blend
        totals = blend.lexicon * logits[0]
        for weight, own in zip((blend.model, blend.expert), logits[1:], strict=False):
            totals += weight * own
        totals += self._biases
        return self._task.activate(totals)

    def confidence(self, final: Scores, labels: Choices) -> Floats:
        """The probability that these answers are right."""
        own, blend = self._task.probability_of(final, labels), self._blend
        if blend.slope == 1 and not blend.shift:
            return np.asarray(own, np.float64)
        return logistic(blend.slope * log_odds(own) + blend.shift)

    def reliability(self, model: Opinion, phrases: Phrases, final: Scores) -> Floats:
        """The probability that the model's own labels are right."""
        return self.confidence(final, model.labels)

    def score(self, readings: Readings, final: Scores, readable: Flags) -> Score:
        labels = self._task.choose(final)
        sure = self.confidence(final, labels) * readable
        # Rules and corrections write into the first three.
        score = Score(final.copy(), labels.copy(), sure.copy(), final, labels, sure, sure)
        if self._rung == MODEL_RUNG and (model := readings.model):
            score.probabilities, score.model_labels = model.probabilities, model.labels
            score.reliability = self.reliability(model, readings.phrases, final) * readable
        return score

    def reconsider(self, score: Score, final: Scores, rows: Flags, readable: Flags) -> None:
        """Changes the answers that are in doubt, and in which the lexicon found phrases."""


class ModelScorer(Scorer):
    """Scores the model's own answer, and lets the lexicon change it only in doubt."""

    judges_final = False

    def score(self, readings: Readings, final: Scores, readable: Flags) -> Score:
        model = readings.model
        assert model
        own, labels = model.probabilities, model.labels
        sure = self.reliability(model, readings.phrases, final) * readable
        return Score(own.copy(), labels.copy(), sure.copy(), own, labels, sure, sure)

    def reconsider(self, score: Score, final: Scores, rows: Flags, readable: Flags) -> None:
        score.final[rows] = own = final[rows]
        score.labels[rows] = labels = self._task.choose(own)
        score.confidence[rows] = self.confidence(own, labels) * readable[rows]


class RegressionScorer(ModelScorer):
    """Takes the reliability from a logistic regression, as bundles of formats 1 and 2 do."""

    def __init__(self, task: Task, blend: Blend, rung: int, weights: Coefficients) -> None:
        super().__init__(task, blend, rung)
        self._weights = weights

    def reliability(self, model: Opinion, phrases: Phrases, final: Scores) -> Floats:
        task, weights = self._task, self._weights
        # Term by term: a matrix product would round a text differently in another batch.
        return logistic(
            weights.bias
            + weights.margin * log_odds(task.top_probability(model.probabilities))
            + weights.agreement * task.lead(phrases.scores, model.labels)
            + weights.attention * model.attention
            + weights.length * np.log(phrases.lengths.clip(1, _LONGEST))
            + weights.disagreement * model.disagreement
        )
