"""Picks the threshold, and bounds its error on rows that played no part in their own score.

Thresholds are tested in a falling sequence that stops at its first failure. A false promise needs
the first threshold that is truly too low to pass, so a whole sequence has the risk of one test.
There are two sequences, one for the target and one for a weaker level, and they share the risk.

The order of the tests and the shares of the risk are planned from the scores alone. Scores that are
poor probabilities make a poor plan, which accepts less, but the promise holds all the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, bdtrin, betaincinv

from glyphgate_export.calibration.promise import CONFIDENCE, rounded_up

_MOST_CANDIDATES = 200
# A weaker promise than this says nothing that a user could act on.
_WEAKEST_PROMISE = 0.3
# The plan averages over ways in which scores mislead. The errors are more or fewer than they say,
# a share of them falls on any row whatever its score, or wrong labels use up most of the level.
_ERROR_SCALES, _STRAY_SHARES, _LABEL_NOISE = (0.5, 1, 1.3), (0, 0.05, 0.15, 0.3), (0.6, 0.7)
# The weaker level's share of the risk grows as the target gets less likely to pass.
_LEAST_FOR_WEAKER, _MOST_FOR_WEAKER = 0.05, 0.8
_SHARE_FOR_ALL = 0.1


@dataclass(frozen=True)
class Judged:
    """The answers of one way of serving that the gate could accept."""

    scores: NDArray[np.float64]
    """What a threshold is compared with, from 0 to 1. A row above 1 is accepted already."""
    wrong: NDArray[np.bool_]
    confidence: NDArray[np.float64] | None = None
    """The probability that each answer is right, where the score is not that."""

    @cached_property
    def order(self) -> NDArray[np.intp]:
        return np.argsort(-self.scores, kind="stable")

    def accepted(self, thresholds: ArrayLike) -> NDArray[np.intp]:
        return np.searchsorted(-self.scores[self.order], np.negative(thresholds), side="right")

    def errors(self) -> NDArray[np.float64]:
        """Among the surest 0, 1, 2… rows."""
        return np.append(0.0, np.cumsum(self.wrong[self.order]))

    def expected_errors(self) -> NDArray[np.float64]:
        """The same by the model's own odds, with no look at the labels."""
        right = self.scores if self.confidence is None else self.confidence
        return np.append(0.0, np.cumsum(1 - right[self.order].clip(0, 1)))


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


def weaker_level(target: float) -> float:
    """The most that is promised in place of a target that the rows do not support."""
    return max(target, min(2 * target, _WEAKEST_PROMISE))


def lowest_threshold(
    pipelines: Sequence[Judged], target: float, confidence: float = CONFIDENCE, weaker: bool = True
) -> Bounded | None:
    """The lowest threshold that keeps `target`, or else the one that keeps a weaker level.

    None means that the gate stays closed. The promise holds for every one of `pipelines`, and the
    first of them is the one that the tests are planned for.
    """
    if not all(len(one.scores) for one in pipelines):
        return None
    risk, weakest = 1 - confidence, weaker_level(target) if weaker else target
    # Where all rows should pass with ease, that is tested apart: after a drift, the errors may
    # gather among the surest rows, and end a sequence at its start.
    first, for_all = pipelines[0], risk * _SHARE_FOR_ALL
    if error_bound(first.expected_errors()[-1], len(first.scores), 1 - for_all) <= target:
        if (everything := _test(pipelines, np.zeros(1), target, for_all)).error <= target:
            return everything
        risk -= for_all
    spared, fallback = 0.0, None
    if weakest > target:
        _, chance = _plan(pipelines, target, risk)
        offered = risk * min(max((1 - chance) ** 2, _LEAST_FOR_WEAKER), _MOST_FOR_WEAKER)
        thresholds, chance = _plan(pipelines, weakest, offered)
        if chance:
            spared, fallback = offered, _test(pipelines, thresholds, weakest, offered)
    thresholds, _ = _plan(pipelines, target, risk - spared)
    if fallback == Bounded(0.0, weakest):
        # A sequence that passes to its end hands its risk on. The other's order must not change.
        spared = 0.0
    bounded = _test(pipelines, thresholds, target, risk - spared)
    if bounded.error <= target:
        return bounded
    kept = [one for one in (bounded, fallback) if one and one.error <= weakest]
    if best := min(kept, key=lambda one: (one.threshold, one.error), default=None):
        return Bounded(best.threshold, min(rounded_up(best.error), weakest))
    return None


def _plan(
    pipelines: Sequence[Judged], level: float, risk: float
) -> tuple[NDArray[np.float64], float]:
    """Falling thresholds from the one likeliest to pass, and that one's chance.

    An exact test allows one more error only every so many rows, such as at 99, 157 and 208 rows
    for 3%. A threshold between two of those is harder to pass than the one before it, and its
    failure would end the sequence, so only those are tested.
    """
    fewest = min(len(one.scores) for one in pipelines)
    allowed = np.arange(0, level * fewest, math.ceil(level * fewest / _MOST_CANDIDATES))
    rows = np.ceil(bdtrin(allowed, risk, level))
    allowed, rows = allowed[rows <= fewest], rows[rows <= fewest].astype(int)
    if not len(rows):
        return np.zeros(1), 0.0
    steps = np.min([one.scores[one.order[rows - 1]] for one in pipelines], axis=0)
    thresholds = np.unique(np.append(steps[steps <= 1], 0.0))[::-1]

    accepted = pipelines[0].accepted(thresholds)
    most = allowed[np.searchsorted(rows, accepted, side="right") - 1]
    chances = bdtr(most, accepted, _likely_rates(pipelines[0], accepted, level)).mean(axis=0)
    # Of thresholds that are all but sure to pass, the strictest is safest if the scores mislead.
    start = int(np.argmax(chances >= 0.99 * chances.max()))
    return thresholds[start:], float(chances.max())


def _likely_rates(judged: Judged, accepted: NDArray[np.intp], level: float) -> NDArray[np.float64]:
    """The error among so many of the surest rows, in a row for each way that scores mislead."""
    expected = judged.expected_errors()
    stated, overall = expected[accepted] / accepted, expected[-1] / len(judged.scores)
    mixed = [(1 - stray) * stated + stray * overall for stray in _STRAY_SHARES]
    scaled = [scale * rates for scale in _ERROR_SCALES for rates in mixed]
    return np.array([*scaled, *(stated + noise * level for noise in _LABEL_NOISE)]).clip(0, 1)


def _test(
    pipelines: Sequence[Judged], thresholds: NDArray[np.float64], level: float, risk: float
) -> Bounded:
    """The last threshold before one fails, or else the first, with the bound that it does keep."""
    bounds = np.zeros(len(thresholds))
    for one in pipelines:
        accepted = one.accepted(thresholds)
        bounds = np.maximum(bounds, error_bound(one.errors()[accepted], accepted, 1 - risk))
    if passed := int(np.logical_and.accumulate(bounds <= level).sum()):
        return Bounded(float(thresholds[passed - 1]), level)
    return Bounded(float(thresholds[0]), float(bounds[0]))
