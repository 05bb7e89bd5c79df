"""Decides from the dev rows whether an expert helps, and which doubts it reads under a cap."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glyphgate.gate.parameters import CLOSED, Escalation
from glyphgate.gate.reading import Flags
from glyphgate.gate.scorers import EXPERT_RUNG, MODEL_RUNG, Floats
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets

SHARES = (0.1, 0.25, 0.5)
"""The caps whose effect the model card shows."""
LEAST_ACCEPTED, LEAST_MENDED = 0.01, 0.003
"""An expert is kept if it gets this share of all texts accepted, or mends that share."""


@dataclass(frozen=True)
class Choice:
    share: float
    accuracy: float
    review: float


def rows_to_consult(fit: GateFit, targets: Targets) -> Flags:
    """All that would go to the expert, in any way of serving."""
    pledges, scoring = fit.pledges(targets), fit.scoring
    wanted = np.any([way.may_escalate for way in scoring.ways], axis=0)
    if not all(own.keeps_target for own in pledges.values()):
        return np.asarray(wanted)
    wanted &= ~np.all([outcome.accepted for outcome in fit.outcomes(pledges)], axis=0)
    return np.asarray(wanted | _served_doubts(fit, targets)[0])


def weigh_expert(
    fit: GateFit, targets: Targets, most: float | None = None
) -> tuple[list[Choice], Choice]:
    """Sets the fit's escalation, once the expert has read `rows_to_consult`.

    Gives what several caps would do, and the choice taken, whose share may be 0.
    """

    def adopt(escalation: Escalation | None) -> Choice:
        fit.escalation = escalation
        outcome = fit.outcomes(fit.pledges(targets))[0]
        right = ~fit.wrong(outcome.answers)
        shares = outcome.escalated.mean(), right.mean(), 1 - outcome.accepted.mean()
        return Choice(*map(float, shares))

    without = adopt(None)
    doubts, scores = _served_doubts(fit, targets)
    capped = partial(_capped, fit, doubts, scores, targets)
    others = [adopt(capped(share)) for share in SHARES if share < doubts.mean()]
    others.append(adopt(Escalation()))
    taken = adopt(Escalation() if most is None else capped(most))
    mended = (taken.accuracy - without.accuracy + _expected_gain(fit, targets)) / 2
    if without.review - taken.review < LEAST_ACCEPTED and mended < LEAST_MENDED:
        taken = adopt(None)
    return sorted({without, *others, taken}, key=lambda choice: choice.share), taken


def _expected_gain(fit: GateFit, targets: Targets) -> float:
    """A few hundred rows count a gain only to within a point. The pair's own odds are steadier."""
    task, outcome = fit.task, fit.outcomes(fit.pledges(targets))[0]
    final, before = outcome.answers.final, fit.scoring.ways[0].model.labels
    gains = task.top_probability(final) - task.probability_of(final, before)
    return float((gains * outcome.escalated).mean())


def _served_doubts(fit: GateFit, targets: Targets) -> tuple[Flags, Floats]:
    """The rows that the finished gate leaves in doubt, and each row's score.

    Its blend has seen every row, so they differ a little from the cross-fitted ones.
    """
    gate, readings = fit.scoring.gate(fit.thresholds(fit.pledges(targets))), fit.scoring.default
    served, rows = gate.decide(readings, MODEL_RUNG, EXPERT_RUNG), readings.sent_rows
    return served.climbing[rows], served.gate_score[rows]


def _capped(
    fit: GateFit, doubts: Flags, scores: Floats, targets: Targets, share: float
) -> Escalation:
    """The surest doubts or the least sure, whichever the expert makes sure more often."""
    way, room = fit.scoring.ways[0], int(share * len(doubts))
    assert way.expert
    rising = np.sort(scores[doubts])
    if room >= len(rising):
        return Escalation(share=share)
    above = float(np.nextafter(rising[-room - 1], CLOSED))
    ranges = Escalation(above=above, share=share), Escalation(below=rising[room], share=share)
    sure = scores[doubts & (way.expert.score >= 1 - 3 * targets.overall)]
    return max(ranges, key=lambda one: np.count_nonzero((one.above <= sure) & (sure < one.below)))
