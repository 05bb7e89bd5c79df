"""The probability that the model's label is right, and the label to give when it is low."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glyphgate.gate.parameters import Blend, Coefficients
from glyphgate.gate.reading import Reading

_TINY = 1e-9
# Dev data seldom holds a text over a window, so the fit must not be carried further than that.
_LONGEST = 512


class Signals(NamedTuple):
    margin: float
    """The log-odds of the model's top probability."""
    agreement: float
    """The lexicon's score for the model's label, less its best score for another."""
    attention: float
    length: float
    disagreement: float


def signals(reading: Reading, scores: list[float]) -> Signals:
    label, (start, end) = reading.label, reading.focus
    top = reading.probabilities[label]
    return Signals(
        math.log(top / max(1 - top, _TINY)),
        scores[label] - max(scores[:label] + scores[label + 1 :]),
        reading.attention,
        math.log(min(end - start, _LONGEST)),
        reading.disagreement,
    )


def reliability(found: Signals, weights: Coefficients) -> float:
    odds = (
        weights.bias
        + weights.margin * found.margin
        + weights.agreement * found.agreement
        + weights.attention * found.attention
        + weights.length * found.length
        + weights.disagreement * found.disagreement
    )
    return 0.5 + 0.5 * math.tanh(odds / 2)  # the logistic function, in a form that cannot overflow


def log_probabilities(reading: Reading) -> list[float]:
    return [math.log(max(probability, _TINY)) for probability in reading.probabilities]


def blended_label(reading: Reading, scores: Sequence[float], blend: Blend) -> int:
    biases = blend.biases or [0.0] * len(scores)
    totals = [
        blend.model * model + blend.lexicon * lexicon + bias
        for model, lexicon, bias in zip(log_probabilities(reading), scores, biases, strict=True)
    ]
    return totals.index(max(totals))
