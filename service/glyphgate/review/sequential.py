"""The statistics of a live promise: a test that may be looked at after every audit."""

import math

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.parameters import CLOSED

ALARM = 100_000
"""While the promise holds, the chance of an alarm within n audits is at most n / ALARM."""
_BETS = np.array([[1.5], [2], [3], [5], [8]])
"""Each bets that the odds of an error have become so many times those of the promise."""
_CANDIDATES, _RISK = 9, 0.05


def find_breach(wrong: NDArray[np.bool_], promised: float) -> range | None:
    """The run of audits that first contradicts the promise, given audits in the order drawn.

    This is the Shiryaev-Roberts statistic, averaged over the bets. It sums the likelihood ratio
    over every start, so a long good past does not hide a change. It only grows with each error,
    so counting an unchecked audit as right cannot cause an alarm.
    """
    if not wrong.any():
        return None
    after = np.cumsum(wrong * np.log(_BETS) - np.log1p(promised * (_BETS - 1)), axis=1)
    before = np.pad(after[:, :-1], [(0, 0), (1, 0)])
    statistics = after + np.logaddexp.accumulate(-before, axis=1)
    alarms = np.flatnonzero(np.logaddexp.reduce(statistics) >= math.log(ALARM * len(_BETS)))
    if not len(alarms):
        return None
    end = int(alarms[0]) + 1
    return range(int(before[statistics[:, end - 1].argmax(), :end].argmin()), end)


def supported_threshold(
    scores: NDArray[np.float64], wrong: NDArray[np.bool_], promised: float
) -> float:
    """The lowest decile of the scores above which the promise holds with 95% confidence.

    It is over the lowest score, or `CLOSED`. The deciles share the risk of a false finding.
    """
    for threshold in np.sort(scores)[np.arange(1, _CANDIDATES + 1) * len(scores) // 10].tolist():
        kept = wrong[scores >= threshold]
        chance = _chance_of_at_most(int(kept.sum()), len(kept), promised)
        if len(kept) < len(scores) and chance <= _RISK / _CANDIDATES:
            return float(threshold)
    return CLOSED


def _chance_of_at_most(errors: int, audits: int, rate: float) -> float:
    """The binomial distribution function. Serving does not depend on SciPy."""
    counts = np.arange(errors)
    ratios = np.log((audits - counts) / (counts + 1) * rate / (1 - rate))
    terms = audits * math.log1p(-rate) + np.append(0, np.cumsum(ratios))
    return float(np.exp(terms).sum())
