"""Picks the threshold, and bounds its error on rows that played no part in the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

CONFIDENCE = 0.95
_CANDIDATES = 200


@dataclass(frozen=True)
class Judged:
    """One pipeline's answers to the texts that the model can read."""

    reliability: NDArray[np.float64]
    wrong: NDArray[np.bool_]

    def bound(self, threshold: float) -> float:
        accepted = self.reliability >= threshold
        return float(error_bound(self.wrong[accepted].sum(), accepted.sum()))


@dataclass(frozen=True)
class Bounded:
    threshold: float
    error: float


def error_bound(wrong: ArrayLike, accepted: ArrayLike) -> NDArray[np.float64]:
    """The exact one-sided binomial bound of Clopper and Pearson."""
    right = np.subtract(accepted, wrong)
    return np.where(right > 0, betaincinv(np.add(wrong, 1), right, CONFIDENCE), 1.0)


def rows_needed(error: float) -> int:
    """The fewest accepted answers that can support a bound, were all of them right."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-error))


def candidate_thresholds(reliability: NDArray[np.float64], held_rows: int) -> list[float]:
    """From the fitted rows alone: falling, from the one that should give the tightest bound."""
    if not len(reliability):
        return []
    falling = np.sort(reliability)[::-1]
    scale = held_rows / len(falling)
    expected = error_bound(np.cumsum(1 - falling) * scale, np.arange(1, len(falling) + 1) * scale)
    step = math.ceil(len(falling) / _CANDIDATES)
    return sorted({*falling[int(expected.argmin()) :: step].tolist(), 0.0}, reverse=True)


def lowest_threshold(
    candidates: Sequence[float], pipelines: Sequence[Judged], target: float
) -> Bounded | None:
    """The lowest threshold that keeps `target`, or else the first, with the bound that it keeps.

    This is fixed-sequence testing: candidates are tried in order until one fails. A false promise
    needs the first candidate that is truly too low to pass, so its chance is that of one test,
    however many are tried. Asking every pipeline to pass only makes it smaller.
    """
    passed = None
    for threshold in candidates:
        bound = max(pipeline.bound(threshold) for pipeline in pipelines)
        if bound > target:
            return passed or Bounded(threshold, bound)
        passed = Bounded(threshold, target)
    return passed
