"""What `fit` ends with: the bundle's figures beside the baseline's, and one recommendation."""

import math
from dataclasses import dataclass

import numpy as np

from glyphgate.bundle.task import Scores
from glyphgate_export.calibration.advice import expected_share
from glyphgate_export.calibration.bare import fit_on_opinions
from glyphgate_export.calibration.bound import Judged
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import Targets, percent
from glyphgate_export.fitting.cross_validation import truth_of
from glyphgate_export.fitting.job import Job
from glyphgate_export.fitting.steps import Ladder

NEXT_ROWS = 500
_WORTH_SAYING = 0.02
_LOOSER_TARGETS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


@dataclass(frozen=True)
class Figures:
    """Shares of the rows that carry the promise."""

    accepted: float
    accuracy: float


def baseline(job: Job, targets: Targets, promised: float | None) -> Figures:
    """Of a linear model on the rows' TF-IDF, behind a gate that is fitted for it.

    What it accepts only under a weaker promise than the bundle's does not count.
    """
    task, dev, texts = job.corpus.task, job.corpus.dev, [row.text for row in job.corpus.dev]
    scores = job.plain_lexicon.lexicon
    assert scores is not None
    probabilities, truth = task.activate(scores), truth_of(dev, task)
    fit = fit_on_opinions(task, texts, truth, Opinions(model=probabilities))
    fit.can_promise = not any(row.by_teacher for row in dev)
    accuracy = task.right(task.choose(probabilities), truth).mean()
    pledges = fit.pledges(targets)
    is_weaker = promised and any(
        (one.promised or 0) > max(one.target, promised) for one in pledges.values()
    )
    return Figures(0.0 if is_weaker else fit.accepted(pledges), float(accuracy))


def recommend(job: Job, ladder: Ladder, accepted: float, targets: Targets) -> str:
    """The share accepted now, and what more rows or a looser target would make of it."""
    fit, now = ladder.fit, f"The bundle accepts {accepted:.0%} of the texts."
    if not fit.can_promise:
        return now
    if ladder.is_wary and fit.share_at(_LOOSER_TARGETS[-1]) < accepted + _WORTH_SAYING:
        if accepted > 1 - _WORTH_SAYING:
            return now
        return (
            f"{now} It holds more back than the promise needs, so that texts of a label which it "
            "does not know go to review. If no such texts can come, --fixed-labels accepts more."
        )
    ways = []
    if (grown := min(accepted + _gain_from_rows(job, ladder, targets), 1)) >= accepted + 0.01:
        rows = "labelled rows" if job.validation else "dev rows"
        ways.append(f"{NEXT_ROWS} more {rows} would make that about {grown:.0%}")
    for target in (one for one in _LOOSER_TARGETS if one > targets.overall):
        if (share := fit.share_at(target)) >= max(accepted + _WORTH_SAYING, 0.25):
            ways.append(f"--target-error {target:g} would make it {share:.0%}")
            break
    if not ways:
        return f"{now} Neither {NEXT_ROWS} more rows nor a looser target would add much."
    if len(ways) == 1 and "--target-error" in ways[0]:
        ways.insert(0, f"At {percent(targets.overall)}, {NEXT_ROWS} more rows would add little")
    return f"{now} {', and '.join(ways)}."


def _gain_from_rows(job: Job, ladder: Ladder, targets: Targets) -> float:
    """More rows tighten the bound. Where they are learnt too, they also make a better head."""
    fit, target, rows = ladder.fit, targets.strictest, len(job.corpus.dev)
    judged = fit.judged(fit.pledges(targets))
    now, then = (expected_share(judged, rows, target, rows + more) for more in (0, NEXT_ROWS))
    teacher = ladder.teacher
    if not (job.validation and teacher and teacher.solved and teacher.halved):
        return then - now
    truth = truth_of(teacher.rows, job.corpus.task)[::2]

    def share(probabilities: Scores) -> float:
        task = job.corpus.task
        wrong = ~task.right(task.choose(probabilities), truth)
        own = Judged(np.asarray(task.top_probability(probabilities), float), wrong)
        return expected_share(own, len(truth), target, rows)

    # The share grows by about as much with each doubling of the rows.
    doubling = max(share(teacher.solved.left_out[::2]) - share(teacher.halved().left_out), 0)
    return then - now + doubling * math.log2(1 + NEXT_ROWS / len(teacher.rows))
