"""The figures of `glyphgate evaluate`. As JSON, these classes are its documented format."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from glyphgate.bundle.task import Choices
from glyphgate.gate.decisions import STEPS
from glyphgate.pipeline.model import Model
from glyphgate.prediction import GateStep
from glyphgate.report import statistics
from glyphgate.report.levels import LevelledAnswers, LevelScore
from glyphgate.report.statistics import Estimate, Floats, Indices, Share, share
from glyphgate.report.trial import Rulings, Trial

FORMAT_VERSION = 1
WORST_ERRORS, QUOTED_CHARACTERS = 20, 300

Verdict = Literal["held", "unclear", "broken", "untested", "none"]


@dataclass(frozen=True)
class LabelScore:
    label: str
    rows: int
    precision: Share | None
    recall: Share | None
    f1: Estimate | None


@dataclass(frozen=True)
class Answers:
    """How good a set of answers is, and how well its score tells the model's errors apart."""

    accuracy: Share | None
    top3_accuracy: Share | None
    """How often the true label is among the best three. None without four labels to rank."""
    errors: int
    macro_f1: Estimate | None
    micro_f1: Estimate | None
    labels: list[LabelScore]
    confusion: list[list[int]]
    """A row for each true label, a column for each answer. Empty with several labels to a text."""
    auroc: Estimate | None
    curve: list[statistics.CoveragePoint]


@dataclass(frozen=True)
class StepScore:
    step: GateStep
    rows: int
    model_errors: int
    errors: int


@dataclass(frozen=True)
class GateResult(Answers):
    threshold: float
    accepted: Share | None
    accepted_error: Share | None
    needs_review: Share | None
    escalated: Share | None
    mended: int
    broken: int
    errors_saved: Estimate | None
    steps: list[StepScore]


@dataclass(frozen=True)
class LabelPromise:
    label: str
    error: float | None
    accepted_error: Share | None
    verdict: Verdict


@dataclass(frozen=True)
class RankingResult:
    k: int
    error: float
    missed: Share | None
    """The rows whose true label is not among the best `k`."""
    verdict: Verdict


@dataclass(frozen=True)
class BranchResult:
    error: float | None
    given: Share | None
    """Of the rows that need review, those with a branch."""
    wrong: Share | None
    verdict: Verdict


@dataclass(frozen=True)
class Promise:
    text: str
    error: float | None
    verdict: Verdict
    labels: list[LabelPromise]
    """Those with a target of their own."""
    ranking: RankingResult | None
    branches: BranchResult | None


@dataclass(frozen=True)
class Mistake:
    place: str
    text: str
    label: str
    answer: str
    reliability: float
    step: GateStep


@dataclass(frozen=True)
class Evaluation:
    data: str
    model: str
    model_version: str
    aggregation: str
    rows: int
    multi_label: bool
    promise: Promise
    model_alone: Answers
    calibrated: GateResult
    attention: GateResult | None
    """None for a pretrained model, which has no attention score."""
    calibration: statistics.Calibration
    worst_errors: list[Mistake]
    levels: list[LevelScore]
    """With the calibrated gate. Empty for labels without levels."""
    format_version: int = FORMAT_VERSION

    @property
    def gates(self) -> list[GateResult]:
        return [gate for gate in (self.calibrated, self.attention) if gate]


def evaluate_trial(trial: Trial, data: str, model: Model, aggregation: str) -> Evaluation:
    bundle, parameters = model.bundle, model.stated
    rulings, calibrated = trial.rulings["calibrated"], _gate_result(trial, "calibrated")
    promised, is_right = parameters.promised_error, trial.is_right(rulings.model_labels)
    by_label = []
    for label, own in parameters.by_label.items():
        is_own = rulings.tops == bundle.manifest.labels.index(label)
        seen = share(~is_right[rulings.accepted & is_own])
        by_label.append(
            LabelPromise(label, own.promised_error, seen, verdict(own.promised_error, seen))
        )
    ranking = None
    if best := parameters.ranking:
        missed = share(rulings.ranks >= best.k)
        ranking = RankingResult(best.k, best.error, missed, verdict(best.error, missed))
    separator, branches = bundle.manifest.level_separator, None
    levelled = LevelledAnswers(
        trial.task, separator, trial.truth, rulings.labels, rulings.needs_review, trial.branches
    )
    if bar := parameters.branch:
        given = share(np.isin(rulings.needs_review.nonzero()[0], list(trial.branches)))
        wrong = share(levelled.wrong_branches)
        branches = BranchResult(
            bar.promised_error, given, wrong, verdict(bar.promised_error, wrong)
        )
    return Evaluation(
        data=data,
        model=bundle.manifest.name,
        model_version=bundle.version,
        aggregation=aggregation or bundle.manifest.windows.aggregation,
        rows=len(trial.rows),
        multi_label=trial.task.multi_label,
        promise=Promise(
            parameters.promise,
            promised,
            verdict(promised, calibrated.accepted_error),
            by_label,
            ranking,
            branches,
        ),
        model_alone=_answers(
            trial, trial.own_labels, trial.own_confidence, trial.own_labels, trial.own_ranks
        ),
        calibrated=calibrated,
        attention=_gate_result(trial, "attention") if "attention" in trial.rulings else None,
        calibration=statistics.calibration(rulings.scores, is_right),
        worst_errors=_worst_errors(trial, rulings),
        levels=levelled.scores(),
    )


def verdict(promised: float | None, observed: Estimate | None) -> Verdict:
    """A kept promise can show more errors by chance, so "broken" needs the whole interval."""
    if promised is None:
        return "none"
    if observed is None:
        return "untested"
    if observed.value <= promised:
        return "held"
    return "unclear" if observed.low <= promised else "broken"


def _answers(
    trial: Trial, said: Choices, scores: Floats, scored: Choices, ranks: Indices
) -> Answers:
    """`scores` say how likely the answers `scored` are right."""
    task, right = trial.task, trial.is_right(said)
    holds, given = task.members(trial.truth), task.members(said)
    *f1, macro_f1, micro_f1 = statistics.f1_scores(holds, given)
    return Answers(
        accuracy=share(right),
        top3_accuracy=None if task.multi_label or len(task.labels) <= 3 else share(ranks < 3),
        errors=int((~right).sum()),
        macro_f1=macro_f1,
        micro_f1=micro_f1,
        labels=[
            LabelScore(
                label=label,
                rows=int(holds[:, at].sum()),
                precision=share(holds[given[:, at], at]),
                recall=share(given[holds[:, at], at]),
                f1=f1[at],
            )
            for at, label in enumerate(task.labels)
        ],
        confusion=[] if task.multi_label else [given[own].sum(axis=0).tolist() for own in holds.T],
        auroc=statistics.auroc(scores, trial.is_right(scored)),
        curve=statistics.coverage_curve(scores, trial.is_right(scored)),
    )


def _gate_result(trial: Trial, mode: str) -> GateResult:
    found = trial.rulings[mode]
    taken = {step: found.steps == at for at, step in enumerate(STEPS)}
    before, after = trial.is_right(trial.own_labels), trial.is_right(found.labels)
    return GateResult(
        **vars(_answers(trial, found.labels, found.scores, found.model_labels, found.ranks)),
        threshold=trial.thresholds[mode],
        accepted=share(found.accepted),
        accepted_error=share(~trial.is_right(found.model_labels)[found.accepted]),
        needs_review=share(found.needs_review),
        escalated=share(found.escalated),
        mended=int((after & ~before).sum()),
        broken=int((before & ~after).sum()),
        errors_saved=statistics.errors_saved(before, after),
        steps=[
            StepScore(step, int(rows.sum()), int((~before[rows]).sum()), int((~after[rows]).sum()))
            for step, rows in taken.items()
            if rows.any()
        ],
    )


def _worst_errors(trial: Trial, found: Rulings) -> list[Mistake]:
    """The wrong answers that were given with the most confidence."""
    wrong = np.flatnonzero(~trial.is_right(found.labels))
    worst = wrong[np.argsort(-found.scores[wrong], kind="stable")][:WORST_ERRORS]
    return [
        Mistake(
            place=trial.rows[row].place,
            text=quote(trial.rows[row].text),
            label=", ".join(trial.rows[row].labels or ()),
            answer=", ".join(compress(trial.task.labels, given)),
            reliability=float(found.scores[row]),
            step=STEPS[found.steps[row]],
        )
        for row, given in zip(worst.tolist(), trial.task.members(found.labels[worst]), strict=True)
    ]


def quote(text: str) -> str:
    return text[:QUOTED_CHARACTERS] + "…" * (len(text) > QUOTED_CHARACTERS)
