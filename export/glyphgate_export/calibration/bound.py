"""Picks the threshold whose error is bounded, on rows that played no part in the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Judged:
    """One pipeline's answers. An unreadable text has a reliability below every threshold."""

    reliability: NDArray[np.float64]
    wrong: NDArray[np.bool_]

    def counts(self, threshold: float) -> tuple[int, int]:
        """How many are accepted, and how many of those are wrong."""
        accepted = self.reliability >= threshold
        return int(accepted.sum()), int(self.wrong[accepted].sum())


def rows_needed(error: float, risk: float = 1 - CONFIDENCE) -> int:
    """The fewest accepted rows that can support a bound, were all of them right."""
    return math.ceil(math.log(risk) / math.log1p(-error))


def lowest_threshold(
    candidates: Sequence[float], pipelines: Sequence[Judged], error: float, risk: float
) -> float | None:
    """Fixed-sequence testing: tries `candidates` in order, and stops at the first that fails.

    Only the first threshold that is truly too low can be passed by mistake before the stop, so
    the chance of a false promise is `risk`, however many are tried. A threshold must pass in
    every pipeline, which needs no correction either. The candidates must not depend on these rows.
    """
    passed = None
    for threshold in candidates:
        counts = (pipeline.counts(threshold) for pipeline in pipelines)
        if any(binom.cdf(wrong, accepted, error) > risk for accepted, wrong in counts):
            break
        passed = threshold
    return passed
