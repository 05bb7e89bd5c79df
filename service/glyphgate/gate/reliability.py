"""The probability that the model's label is right, and the answer to give when it is low."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task, log_odds, logistic
from glyphgate.gate.parameters import Blend, Coefficients
from glyphgate.gate.reading import Readings

# Dev data seldom holds a text over a window, so the fit must not be carried further than that.
_LONGEST = 512


class Signals(NamedTuple):
    """Each has an entry for each text."""

    margin: Scores
    """The log-odds that the model gives its own answer."""
    agreement: Scores
    """The lexicon's score for the model's label, less its best score for another."""
    attention: Scores
    length: Scores
    disagreement: Scores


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
    terms = (getattr(weights, name) * signal for name, signal in found._asdict().items())
    return logistic(sum(terms, np.asarray(weights.bias)))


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
