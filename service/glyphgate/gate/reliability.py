"""The probability that the model's label is right, and the answer to give when it is low."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task, log_odds, logistic
from glyphgate.gate.parameters import Blend, Coefficients
from glyphgate.gate.reading import Readings

# Dev data seldom holds a text over a window, so the fit must not be carried further than that.
_LONGEST = 512

Column = NDArray[np.floating[Any]]


class Signals(NamedTuple):
    """Each has an entry for each text."""

    margin: Column
    """The log-odds that the model gives its own answer."""
    agreement: Column
    """The lexicon's score for the model's label, less its best score for another."""
    attention: Column
    length: Column
    disagreement: Column


def signals(task: Task, readings: Readings, scores: Scores) -> Signals:
    lengths = readings.focus_ends - readings.focus_starts
    return Signals(
        log_odds(task.top_probability(readings.probabilities)),
        task.lead(scores, readings.labels),
        readings.attention,
        np.log(np.minimum(np.maximum(lengths, 1), _LONGEST)),
        readings.disagreement,
    )


def reliability(found: Signals, weights: Coefficients) -> NDArray[np.float64]:
    # Term by term: a matrix product would round a text differently in another batch.
    odds = (
        weights.bias
        + weights.margin * found.margin
        + weights.agreement * found.agreement
        + weights.attention * found.attention
        + weights.length * found.length
        + weights.disagreement * found.disagreement
    )
    return logistic(odds)


def blended(
    task: Task, blend: Blend, model: Scores, lexicon: Scores, expert: Scores | None = None
) -> Scores:
    """Probabilities, from the models' probabilities and the lexicon's scores."""
    totals = blend.model * task.logits(model) + blend.lexicon * lexicon
    if expert is not None:
        totals += blend.expert * task.logits(expert)
    return task.activate(totals + blend.biases if blend.biases else totals)


def confidence(
    task: Task, blend: Blend, probabilities: Scores, chosen: Choices
) -> NDArray[np.float64]:
    """The probability that these answers are right, given what `blended` gave."""
    return logistic(
        blend.slope * log_odds(task.probability_of(probabilities, chosen)) + blend.shift
    )
