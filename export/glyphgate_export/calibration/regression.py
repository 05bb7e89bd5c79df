"""Fits the reliability's coefficients and the fallback's blend.

Each is drawn toward the unfitted gate, so a few rows, no errors or a missing label still give a
sane result. scikit-learn can only draw weights toward zero, and needs every class.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

from glyphgate.bundle.task import Choices, Scores, Task, log_odds
from glyphgate.gate.parameters import Blend, Coefficients
from glyphgate.gate.reliability import Signals

_BIAS_PULL = 10.0  # which labels a few hundred dev rows happen to have says little

Floats = NDArray[np.float64]


def fit_coefficients(signals: Signals, right: NDArray[np.bool_]) -> Coefficients:
    names = ("bias", *Signals._fields)
    prior = np.array([getattr(Coefficients(), name) for name in names])
    fitted = _logistic(np.column_stack([np.ones(len(right)), *signals]), right, prior)
    return Coefficients(**dict(zip(names, fitted, strict=True)))


def fit_blend(task: Task, opinions: Sequence[Scores], truth: Choices) -> Blend:
    """`opinions` are the logits of the model, of the lexicon, and perhaps of the expert."""
    count, wanted = len(opinions), task.members(truth)
    # After a weight for each opinion comes a bias that all labels share, and then each one's own.
    prior = np.array([1.0] * count + [0.0] * (1 + len(task.labels)))
    pull = np.array([1.0] * count + [0.1] + [_BIAS_PULL] * len(task.labels))

    def loss(weights: Floats) -> tuple[float, Floats]:
        totals = sum(weight * own for weight, own in zip(weights, opinions, strict=False))
        logits = totals + weights[count] + weights[count + 1 :]
        excess, shift = task.activate(logits) - wanted, weights - prior
        slopes = [*((excess * own).sum() for own in opinions), excess.sum(), *excess.sum(axis=0)]
        spread = np.logaddexp(0, logits) if task.multi_label else logsumexp(logits, axis=1)
        return spread.sum() - logits[wanted].sum() + pull @ shift**2 / 2, slopes + pull * shift

    bounds = [(0, None)] * count + [(None, None)] * (1 + len(task.labels))
    fitted = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = dict(zip(("model", "lexicon", "expert"), fitted[:count].tolist(), strict=False))
    return Blend(**weights, biases=tuple((fitted[count] + fitted[count + 1 :]).tolist()))


def with_confidence(blend: Blend, sureness: Scores, right: NDArray[np.bool_]) -> Blend:
    """Fits the line from the odds that the blend gave its answers to how often they are right."""
    features = np.column_stack([log_odds(sureness), np.ones(len(right))])
    slope, shift = _logistic(features, right, np.array([1.0, 0.0]))
    return blend.model_copy(update={"slope": slope, "shift": shift})


def _logistic(features: Floats, right: NDArray[np.bool_], prior: Floats) -> list[float]:
    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, shift = features @ weights, weights - prior
        value = -log_expit(np.where(right, odds, -odds)).sum() + shift @ shift / 2
        return value, features.T @ (expit(odds) - right) + shift

    return list(minimize(loss, prior, jac=True, method="L-BFGS-B").x.tolist())
