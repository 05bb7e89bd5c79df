"""Fits how the opinions of the model, the lexicon and the expert add up to the final distribution.

The fit is drawn toward the unfitted gate, so a few rows, no errors or a missing label still give a
sane result. scikit-learn can only draw weights toward zero, and needs every class.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

from glyphgate.bundle.task import Choices, Scores, Task, log_odds
from glyphgate.gate.parameters import RUNGS, Blend

_BIAS_PULL = 30.0  # which labels a few hundred dev rows happen to have says little
_LEXICON, _LEAST_WEIGHT, _LEANINGS = 0, 0.01, (0.25, 0.5, 0.75, 1.0)

Floats = NDArray[np.float64]


def fit_blend(task: Task, opinions: Sequence[Scores], truth: Choices) -> Blend:
    """`opinions` are the logits of the rungs up to one, from the lexicon on.

    The likeliest blend may still be right less often than the lexicon alone, which is the linear
    baseline. It then leans toward the lexicon, as far as it takes.
    """

    def accuracy(logits: Scores) -> float:
        return float(task.right(task.choose(task.activate(logits)), truth).mean())

    if not len(truth):
        return Blend()
    count, lexicon = len(opinions), opinions[_LEXICON]
    weights = likeliest = _likeliest(task, opinions, truth)
    is_informed = count > 1 and np.ptp(lexicon, axis=0).any()
    if is_informed and accuracy(_logits(opinions, weights)) < (baseline := accuracy(lexicon)):
        alone = np.zeros(len(weights))
        alone[_LEXICON] = max(_likeliest(task, [lexicon], truth, biased=False)[0], _LEAST_WEIGHT)
        for share in _LEANINGS:
            weights = (1 - share) * likeliest + share * alone
            if accuracy(_logits(opinions, weights)) >= baseline:
                break
    named = dict(zip(RUNGS, [*weights[:count].tolist(), 0.0], strict=False))
    return Blend(**named, biases=tuple((weights[count] + weights[count + 1 :]).tolist()))


def _logits(opinions: Sequence[Scores], weights: Floats) -> Scores:
    """After a weight for each opinion comes a bias that all labels share, then each one's own."""
    count = len(opinions)
    totals = sum(weight * own for weight, own in zip(weights, opinions, strict=False))
    return np.asarray(totals + weights[count] + weights[count + 1 :])


def _likeliest(
    task: Task, opinions: Sequence[Scores], truth: Choices, biased: bool = True
) -> Floats:
    count, wanted = len(opinions), task.members(truth)
    prior = np.array([1.0] * count + [0.0] * (1 + len(task.labels)))
    pull = np.array([1.0] * count + [0.1] + [_BIAS_PULL] * len(task.labels))

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits = _logits(opinions, weights)
        excess, shift = task.activate(logits) - wanted, weights - prior
        slopes = [*((excess * own).sum() for own in opinions), excess.sum(), *excess.sum(axis=0)]
        spread = np.logaddexp(0, logits) if task.multi_label else logsumexp(logits, axis=1)
        return spread.sum() - logits[wanted].sum() + pull @ shift**2 / 2, slopes + pull * shift

    bounds = [(0, None)] * count + [(None, None) if biased else (0, 0)] * (1 + len(task.labels))
    return np.asarray(minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x)


def confidence_line(probabilities: Scores, right: NDArray[np.bool_]) -> dict[str, float]:
    """Fits the line from the odds that the blend gave its answers to how often they are right."""
    features = np.column_stack([log_odds(probabilities), np.ones(len(right))])
    slope, shift = _logistic(features, right, np.array([1.0, 0.0]))
    return {"slope": slope, "shift": shift}


def _logistic(features: Floats, right: NDArray[np.bool_], prior: Floats) -> list[float]:
    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, shift = features @ weights, weights - prior
        value = -log_expit(np.where(right, odds, -odds)).sum() + shift @ shift / 2
        return value, features.T @ (expit(odds) - right) + shift

    return list(minimize(loss, prior, jac=True, method="L-BFGS-B").x.tolist())
