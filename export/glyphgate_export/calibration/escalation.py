"""Decides from the dev rows how many texts go to an expert, or that none should."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from glyphgate.bundle.task import Scores
from glyphgate.gate.parameters import Escalation
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets

SHARES = (0.1, 0.22, 0.35, 0.5)
# In accuracy. Each share is taken if it adds this much to the one before it.
_WORTHWHILE = (0.0, 0.002, 0.015, 0.015)
LEAST_GAIN = 0.003


@dataclass(frozen=True)
class Choice:
    share: float
    accuracy: float
    review: float


def rows_to_consult(fit: GateFit) -> Indexes:
    """All that any of `SHARES` would send, in any way of serving."""
    highest = _below(fit, SHARES[-1])
    lowest = np.min([one.first.reliability for one in fit.served.values()], axis=0)
    return np.asarray(fit.eligible[lowest[fit.eligible] < highest])


def weigh_expert(
    fit: GateFit, rows: Indexes, opinions: Mapping[str, Scores], targets: Targets
) -> tuple[list[Choice], Choice]:
    """Sets the fit's escalation. Gives the choices and the one taken, whose share may be 0.

    `opinions` holds the expert's probabilities for `rows`, by pipeline.
    """
    for name, one in fit.served.items():
        one.expert = one.readings.probabilities.copy()
        one.expert[rows] = opinions[name]
    task, default = fit.task, fit.default
    blend, pairs = fit.cross_blend(rows, with_expert=True)
    seconds = [default.verdicts(probabilities, blend) for probabilities in pairs]
    fallback = default.verdicts(fit.fallback)
    # A few hundred rows count a gain only to within a point. The pair's own odds are steadier.
    expected = task.top_probability(pairs[0]) - task.probability_of(
        pairs[0], task.choose(fit.fallback)
    )
    counted = fallback.wrong.astype(float) - seconds[0].wrong

    def adopt(share: float) -> tuple[Choice, float, float]:
        below = _below(fit, share) if share else 0.0
        going = [
            (one.first.reliability >= 0) & (one.first.reliability < below)
            for one in fit.served.values()
        ]
        fit.escalation = Escalation(below=below, blend=blend) if share else None
        ways = zip(fit.served.values(), going, seconds, strict=True)
        fit.escalated = [one.first.but(own, second) for one, own, second in ways] if share else []
        accuracy = 1 - float(fallback.but(going[0], seconds[0]).wrong.mean())
        choice = Choice(float(going[0].mean()), accuracy, 1 - fit.accepted(fit.pledges(targets)))
        return choice, float((expected * going[0]).mean()), float((counted * going[0]).mean())

    tried, taken = [adopt(share) for share in (0, *SHARES)], 0
    while taken < len(SHARES) and tried[taken + 1][1] - tried[taken][1] >= _WORTHWHILE[taken]:
        taken += 1
    if np.mean(tried[taken][1:]) < LEAST_GAIN:
        taken = 0
    return [choice for choice, *_ in tried], adopt((0, *SHARES)[taken])[0]


def _below(fit: GateFit, share: float) -> float:
    trust = np.sort(fit.default.first.reliability[fit.eligible])
    return (
        float(trust[min(int(share * len(fit.default.truth)), len(trust) - 1)])
        if len(trust)
        else 0.0
    )
