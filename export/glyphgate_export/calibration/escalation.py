"""Decides from the dev rows how many texts go to an expert, or that none should."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glyphgate.bundle.task import Scores
from glyphgate.gate.parameters import Escalation
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets

SHARES = (0.1, 0.22, 0.35, 0.5, 0.75, 1.0)
# The expert is slow, so each further share must mend this many answers for each text that it adds.
# The bar is lower for the first shares, and for answers that are often wrong.
_LEAST_YIELD, _LEAST_YIELD_OF_EASY = 0.017, 0.11
_FEW, _MOST_EASY, _HARD_UNDER = 0.22, 0.5, 0.7
LEAST_GAIN = 0.003
# Where so many texts are hard, few of those can become sure enough to accept, but the ones between
# them and the threshold can. The expert reads these too, if this share of them would.
_MANY_HARD, _LEAST_SETTLED = 1 / 3, 0.1
_EVERY_DOUBTFUL = 1.0


@dataclass(frozen=True)
class Choice:
    share: float
    accuracy: float
    review: float


class _Trial(NamedTuple):
    below: float
    choice: Choice
    expected: float
    counted: float
    """Two estimates of the gain in accuracy."""
    settled: float
    """The share of all texts that the expert makes as sure as the target asks."""


def rows_to_consult(fit: GateFit) -> Indexes:
    """All that any share on offer would send, in any way of serving."""
    lowest = np.min([first.confidence for first in fit.without_expert], axis=0)
    below = _EVERY_DOUBTFUL if _is_hard(fit) else _offers(fit)[-1]
    return np.flatnonzero(fit.eligible & (lowest < below))


def weigh_expert(
    fit: GateFit, rows: Indexes, opinions: Mapping[str, Scores], targets: Targets
) -> tuple[list[Choice], Choice]:
    """Sets the fit's escalation. Gives the choices and the one taken, whose share may be 0.

    `opinions` holds the expert's probabilities for `rows`, by pipeline.
    """
    for name, one in fit.served.items():
        one.expert = one.readings.probabilities.copy()
        one.expert[rows] = opinions[name]
    blend, fit.with_expert = fit.cross_blend(rows)
    task, first, second = fit.task, fit.without_expert[0], fit.with_expert[0]
    # A few hundred rows count a gain only to within a point. The pair's own odds are steadier.
    expected = task.top_probability(second.final) - task.probability_of(
        second.final, task.choose(first.final)
    )
    counted = first.wrong.astype(float) - second.wrong
    is_sure = second.confidence >= 1 - targets.overall

    def adopt(below: float) -> _Trial:
        fit.escalation = Escalation(below=below, blend=blend) if below else None
        way = fit.ways(fit.pledges(targets))[0]
        shares = way.escalated.mean(), 1 - way.verdicts.wrong.mean(), 1 - way.accepted.mean()
        gains = (float((gain * way.escalated).mean()) for gain in (expected, counted, is_sure))
        return _Trial(below, Choice(*map(float, shares)), *gains)

    trials = list(map(adopt, [0.0, *_offers(fit)]))
    taken = trials[0]
    for trial in trials[1:]:
        is_easy = trial.choice.share > _FEW + 0.01 and trial.below > _HARD_UNDER
        least = _LEAST_YIELD_OF_EASY if is_easy else _LEAST_YIELD
        if trial.expected - taken.expected < least * (trial.choice.share - taken.choice.share):
            break
        taken = trial
    if (taken.expected + taken.counted) / 2 < LEAST_GAIN:
        taken = trials[0]
    elif _is_hard(fit):
        trials.append(every := adopt(_EVERY_DOUBTFUL))
        added = every.choice.share - taken.choice.share
        if every.settled - taken.settled > _LEAST_SETTLED * added:
            taken = every
    return list(dict.fromkeys(trial.choice for trial in trials)), adopt(taken.below).choice


def _is_hard(fit: GateFit) -> bool:
    is_unsure = fit.without_expert[0].confidence < _HARD_UNDER
    return bool((fit.eligible & is_unsure).mean() > _MANY_HARD)


def _offers(fit: GateFit) -> list[float]:
    """The confidences under which texts might go, rising: one for each share worth a try."""
    trust = np.append(np.sort(fit.without_expert[0].confidence[fit.eligible]), 1.0)
    offers: set[float] = set()
    for share in SHARES:
        below = float(trust[min(int(share * len(fit.eligible)), len(trust) - 1)])
        offers.add(below if share <= _MOST_EASY else max(min(below, _HARD_UNDER), *offers))
    return sorted(offers)
