"""Picks the threshold, and bounds its error on rows that played no part in their own score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from glyphgate_export.calibration.promise import CONFIDENCE

_CANDIDATES = 200


@dataclass(frozen=True)
class Judged:
    """The answers of one way of serving that the gate could accept."""

    reliability: NDArray[np.float64]
    wrong: NDArray[np.bool_]

    def bound(self, threshold: float, confidence: float = CONFIDENCE) -> float:
        accepted = self.reliability >= threshold
        return float(error_bound(self.wrong[accepted].sum(), accepted.sum(), confidence))


@dataclass(frozen=True)
class Bounded:
    threshold: float
    error: float


def error_bound(
    wrong: ArrayLike, accepted: ArrayLike, confidence: float = CONFIDENCE
) -> NDArray[np.float64]:
    """The exact one-sided binomial bound of Clopper and Pearson."""
    right = np.subtract(accepted, wrong)
    return np.where(right > 0, betaincinv(np.add(wrong, 1), right, confidence), 1.0)


def rows_needed(error: float, confidence: float = CONFIDENCE) -> int:
    """The fewest accepted answers that can support a bound, were all of them right."""
    return math.ceil(math.log(1 - confidence) / math.log1p(-error))


def candidate_thresholds(
    reliability: NDArray[np.float64], confidence: float = CONFIDENCE
) -> list[float]:
    """Without a look at the errors: falling, from the one that should give the tightest bound."""
    if not len(reliability):
        return []
    falling = np.sort(reliability)[::-1]
    expected = error_bound(np.cumsum(1 - falling), np.arange(1, len(falling) + 1), confidence)
    step = math.ceil(len(falling) / _CANDIDATES)
    return sorted({*falling[int(expected.argmin()) :: step].tolist(), 0.0}, reverse=True)


def lowest_threshold(
    candidates: Sequence[float],
    pipelines: Sequence[Judged],
    target: float,
    confidence: float = CONFIDENCE,
) -> Bounded | None:
    """The lowest threshold that keeps `target`, or else the first, with the bound that it keeps.

    This is fixed-sequence testing: candidates are tried in order until one fails. A false promise
    needs the first candidate that is truly too low to pass, so its chance is that of one test,
    however many are tried. Asking every pipeline to pass only makes it smaller.
    """
    passed = None
    for threshold in candidates:
        bound = max(pipeline.bound(threshold, confidence) for pipeline in pipelines)
        if bound > target:
            return passed or Bounded(threshold, bound)
        passed = Bounded(threshold, target)
    return passed
