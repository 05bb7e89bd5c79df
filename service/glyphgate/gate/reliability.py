"""The final distribution over the labels, and the probability that an answer is right."""

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task, log_odds, logistic
from glyphgate.gate.parameters import Blend, Coefficients
from glyphgate.gate.reading import Readings

# Dev data seldom held a text over a window, so the fit must not be carried further than that.
_LONGEST = 512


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
    own = task.probability_of(probabilities, chosen)
    if blend.slope == 1 and not blend.shift:
        return np.asarray(own, np.float64)
    return logistic(blend.slope * log_odds(own) + blend.shift)


def regressed_reliability(
    task: Task, weights: Coefficients, readings: Readings, lexicon: Scores
) -> NDArray[np.float64]:
    """The probability that the model is right, as bundles of formats 1 and 2 were fitted."""
    lengths = readings.focus_ends - readings.focus_starts
    # Term by term: a matrix product would round a text differently in another batch.
    return logistic(
        weights.bias
        + weights.margin * log_odds(task.top_probability(readings.probabilities))
        + weights.agreement * task.lead(lexicon, readings.labels)
        + weights.attention * readings.attention
        + weights.length * np.log(np.minimum(np.maximum(lengths, 1), _LONGEST))
        + weights.disagreement * readings.disagreement
    )
