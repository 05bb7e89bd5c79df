"""The threshold for branches, and the promise for the answers that need review and have one."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.branches import Tree
from glyphgate.gate.parameters import CLOSED, BranchPromise, GateParameters, Rung
from glyphgate.gate.reading import Flags
from glyphgate.gate.scorers import EXPERT_RUNG, MODEL_RUNG
from glyphgate.report.levels import LevelledAnswers, LevelScore
from glyphgate_export.calibration.bound import Judged
from glyphgate_export.calibration.fit import GateFit, Outcome
from glyphgate_export.calibration.promise import CONFIDENCE, Targets, percent
from glyphgate_export.calibration.scoring import Way


@dataclass(frozen=True)
class JudgedBranches(Judged):
    """A row has a branch from the score of its first level down. A lower threshold may give it a
    deeper one, and so turn a right answer wrong."""

    wrong_from: NDArray[np.float64] = field(kw_only=True)
    """The highest threshold at which a row's branch is wrong."""

    def errors(self) -> NDArray[np.float64]:
        """At the lowest threshold that gives only the surest 0, 1, 2… rows a branch."""
        next_scores = np.append(self.scores[self.order], -np.inf)
        return np.searchsorted(np.sort(-self.wrong_from), -next_scores).astype(np.float64)


def promise_branches(
    fit: GateFit, targets: Targets, separator: str, open_without_promise: bool = False
) -> tuple[BranchPromise | None, str]:
    """The promise and its words. It holds in every way of serving, with the expert and without."""
    if not (tree := Tree(fit.task, separator)).names:
        return None, ""
    pledges, ways = fit.pledges(targets, open_without_promise), fit.scoring.ways
    outcomes = [*zip(ways, fit.outcomes(pledges), strict=True)]
    if fit.escalation:
        outcomes += zip(ways, fit.outcomes(pledges, with_expert=False), strict=True)
    floor = max(fit.floors.model, fit.floors.expert)
    judged = [_judged(fit, tree, *pair, floor) for pair in outcomes]
    in_doubt = int((~outcomes[0][1].accepted).sum())
    threshold, error = fit.bound(judged, targets.overall, CONFIDENCE, floor)
    if error is None:
        return None, (
            f"The {in_doubt:,} dev rows that need review support no promise for branches, so such "
            "answers get none."
        ) * bool(in_doubt)
    promise = BranchPromise(separator=separator, threshold=threshold, promised_error=error)
    share = judged[0].accepted(threshold) / in_doubt
    return promise, (
        f"Of the dev rows that need review, {share:.0%} get a branch, and with {CONFIDENCE:.0%} "
        f"confidence at most {percent(error)} of such branches are wrong."
    )


def level_scores(fit: GateFit, gate: GateParameters, separator: str) -> list[LevelScore]:
    """Of the finished gate on the dev rows."""
    if not separator:
        return []
    found = fit.verdicts(gate)
    answers = found.labels, found.needs_review, found.branches
    return LevelledAnswers(fit.task, separator, fit.truth, *answers).scores()


def _judged(fit: GateFit, tree: Tree, way: Way, outcome: Outcome, floor: float) -> JudgedBranches:
    answers, rows = outcome.answers, ~outcome.accepted & _may_branch(fit, way, outcome.escalated)
    tops = answers.top[rows]
    scores = tree.scores(answers.final[rows], tops)
    holds = tree.holds(fit.task.members(fit.truth)[rows], tops)
    kept = scores[:, 0] >= floor
    counts = ~holds & (scores >= floor)
    wrong_from = np.where(counts, scores, -np.inf).max(axis=1)
    return JudgedBranches(scores[kept, 0], ~holds[kept, 0], wrong_from=wrong_from[kept])


def _may_branch(fit: GateFit, way: Way, escalated: Flags) -> Flags:
    """A gate that is in doubt of every row shows all else that it holds against each."""
    scoring, closed = fit.scoring, Rung(threshold=CLOSED)
    rungs = {"model": closed, "expert": closed}
    gate = scoring.gate(scoring.unfitted.model_copy(update={"rungs": rungs}))

    def at(rung: int) -> Flags:
        return gate.decide(way.readings, rung, rung).may_branch[way.readings.sent_rows]

    return (
        np.where(escalated, at(EXPERT_RUNG), at(MODEL_RUNG)) if escalated.any() else at(MODEL_RUNG)
    )
