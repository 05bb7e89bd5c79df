"""An evaluation in the terminal and as a page."""

import math
from pathlib import Path
from typing import NamedTuple

from rich.console import Console, Group
from rich.text import Text

from glyphgate.report.evaluation import (
    BranchResult,
    Evaluation,
    LabelPromise,
    LabelScore,
    Promise,
    RankingResult,
    Verdict,
)
from glyphgate.report.explanation import STEP_NAMES
from glyphgate.report.grid import Cell, Figure, Grid, decimal, percent
from glyphgate.report.levels import level_grid
from glyphgate.report.page import write_page
from glyphgate.report.statistics import Estimate, Share
from glyphgate.text.display import excerpt, visible

_COLOURS = {"held": "green", "broken": "red"}
_MOST_LISTED = 10
"""With more labels than this, the terminal lists only the worst, and no matrix."""


def print_evaluation(report: Evaluation, screen: Console) -> None:
    title = f"{report.model} {report.model_version} on {report.data}: {report.rows:,} rows"
    parts = Group(
        Text(visible(title), "bold"),
        Text("Beside each figure stands its 95% interval.", "dim"),
        *_weak_spots(report),
        _gates(report),
        *([level_grid(report.levels)] if report.levels else []),
        Text(f"\n{visible(report.promise.text)}", "dim"),
        *(Text(words, _COLOURS.get(verdict, "yellow")) for words, verdict in _verdicts(report)),
        *([] if _has_many_labels(report) else [_labels(report), _confusion(report)]),
        _coverage(report),
        _calibration(report),
        _worst_errors(report, most=5, length=34),
    )
    screen.print(parts)


class Axes(NamedTuple):
    """From shares to a plot's view box of 480 by 326. Both axes start at 0, and x ends at 1."""

    y_step: float
    y_steps: int

    def x(self, value: float) -> float:
        return round(58 + 406 * value, 1)

    def y(self, value: float) -> float:
        return round(280 - 268 * value / (self.y_step * self.y_steps), 1)


def write_evaluation(report: Evaluation, path: Path) -> None:
    results = report.model_alone, *report.gates
    # The first points of a curve rest on a few rows, and would set the scale by chance.
    curves = [[point for point in one.curve if point.accepted >= 0.05] for one in results]
    errors = [point.error for curve in curves for point in curve]
    errors += [gate.accepted_error.value for gate in report.gates if gate.accepted_error]
    highest = max(*errors, report.promise.error or 0)
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if highest <= 6 * step)
    write_page(
        path,
        "evaluation.html",
        report=report,
        percent=percent,
        decimal=decimal,
        verdicts=[words for words, _ in _verdicts(report)],
        weak_spots=_weak_spots(report),
        gates=_gates(report),
        levels=level_grid(report.levels) if report.levels else None,
        labels=_labels(report),
        steps=_steps(report),
        worst_errors=_worst_errors(report, most=None, length=300),
        curves=curves,
        coverage_axes=Axes(step, max(math.ceil(highest / step), 1)),
        calibration_axes=Axes(0.2, 5),
    )


def _gates(report: Evaluation) -> Grid:
    gates = report.gates
    every = report.model_alone, *gates
    of_gates: dict[str, list[Cell]] = {
        "Mended / broken": [f"{gate.mended:,} / {gate.broken:,}" for gate in gates],
        "Errors saved": [_signed(gate.errors_saved) for gate in gates],
        "Threshold": [f"{one.threshold:.3f}" if one.threshold <= 1 else "closed" for one in gates],
        "Accepted": [percent(gate.accepted) for gate in gates],
        "Wrong if accepted": [percent(gate.accepted_error) for gate in gates],
        "Needs review": [percent(gate.needs_review) for gate in gates],
    }
    if (escalated := report.calibrated.escalated) and escalated.count:
        of_gates["Sent to the expert"] = [percent(gate.escalated) for gate in gates]
    accuracy = "Whole set right" if report.multi_label else "Accuracy"
    rows: list[list[Cell]] = [
        [accuracy, *(percent(one.accuracy) for one in every)],
        ["Macro F1", *(decimal(one.macro_f1) for one in every)],
        ["Errors", *(f"{one.errors:,}" for one in every)],
        *([name, Figure(), *cells] for name, cells in of_gates.items()),
        ["AUROC", *(decimal(one.auroc) for one in every)],
    ]
    if report.multi_label:
        rows.insert(1, ["Micro F1", *(decimal(one.micro_f1) for one in every)])
    if report.calibrated.top3_accuracy:
        rows.insert(1, ["Among the best 3", *(percent(one.top3_accuracy) for one in every)])
    header = ["", "Model alone", "Calibrated gate", "Attention gate"][: len(rows[0])]
    return Grid("The model alone, and behind each gate", header, rows, left=4)


def _signed(found: Estimate | None) -> Figure:
    if found is None:
        return Figure()
    return Figure(f"{found.value:+,.0f}", f"{round(found.low):+,} to {round(found.high):+,}")


def _verdicts(report: Evaluation) -> list[tuple[str, Verdict]]:
    """A sentence and its verdict for the promise, each label's own, the ranking's, and the
    branches'."""
    promise = report.promise
    found = [(_verdict(promise, report.calibrated.accepted_error), promise.verdict)] + [
        (f"{visible(own.label)}: {_verdict(own, own.accepted_error)}", own.verdict)
        for own in promise.labels
    ]
    if best := promise.ranking:
        words = _verdict(best, best.missed, "texts had their label outside them")
        found.append((f"The best {best.k}: {words}", best.verdict))
    if (branches := promise.branches) and (given := branches.given):
        words = _verdict(branches, branches.wrong, "branches were wrong") if given.count else ""
        counts = f"{given.count:,} of the {given.of:,} answers for review have a branch"
        found.append((f"{counts} ({given.value:.1%}). {words}".strip(), branches.verdict))
    return found


def _verdict(
    promise: Promise | LabelPromise | RankingResult | BranchResult,
    seen: Share | None,
    fault: str = "accepted answers were wrong",
) -> str:
    if promise.error is None:
        return "This model makes no promise."
    if seen is None:
        return "The promise is untested: the gate accepted no answer."
    counts = f"{seen.count:,} of {seen.of:,} {fault} ({seen.value:.1%})"
    bound = f"{promise.error:.1%}"
    if promise.verdict == "held":
        caveat = "" if seen.high <= promise.error else f" The true rate may reach {seen.high:.1%}."
        return f"The promise held on this file: {counts}, within {bound}.{caveat}"
    if promise.verdict == "unclear":
        return f"The promise is in doubt: {counts}, over {bound} by no more than chance explains."
    return (
        f"The promise did not hold on this file: {counts}, over {bound}. "
        "Export again with dev data like this file."
    )


def _has_many_labels(report: Evaluation) -> bool:
    return len(report.calibrated.labels) > _MOST_LISTED


def _weak_spots(report: Evaluation) -> list[Grid]:
    """With many labels, the worst of them and the pairs that are most confused."""
    if not _has_many_labels(report):
        return []
    labels = report.calibrated.labels
    tested = [(one.f1.value, -one.rows, at) for at, one in enumerate(labels) if one.rows and one.f1]
    worst = [labels[at] for *_, at in sorted(tested)[:_MOST_LISTED]]
    pairs = [
        (-count, true, said)
        for true, counts in enumerate(report.calibrated.confusion)
        for said, count in enumerate(counts)
        if count and true != said
    ]
    rows = [
        (labels[true].label, labels[said].label, f"{-count:,} of {labels[true].rows:,}")
        for count, true, said in sorted(pairs)[:_MOST_LISTED]
    ]
    return [
        _label_grid(f"The worst of {len(labels):,} labels (--json and --html have all)", worst),
        Grid("The pairs most confused", ["True", "Answer", "Rows"], rows, left=2),
    ]


def _labels(report: Evaluation) -> Grid:
    return _label_grid("Labels, with the calibrated gate", report.calibrated.labels)


def _label_grid(title: str, labels: list[LabelScore]) -> Grid:
    rows = [
        (one.label, f"{one.rows:,}", percent(one.precision), percent(one.recall), decimal(one.f1))
        for one in labels
    ]
    return Grid(title, ["Label", "Rows", "Precision", "Recall", "F1"], rows)


def _confusion(report: Evaluation) -> Grid:
    names = [excerpt(one.label) for one in report.calibrated.labels]
    matrix = report.calibrated.confusion
    keys = names
    if len(names) > 4:  # so many names do not fit above the columns
        keys = [str(at) for at in range(1, len(names) + 1)]
        names = [f"{at:>2} {name}" for at, name in enumerate(names, 1)]
    rows = [[names[at], *map(str, counts)] for at, counts in enumerate(matrix)]
    return Grid("Confusion", ["True ↓ answer →", *keys], rows)


def _coverage(report: Evaluation) -> Grid:
    curve, goals = report.calibrated.curve, (0.5, 0.7, 0.8, 0.9, 1.0)
    points = dict.fromkeys(next(one for one in curve if one.accepted >= goal) for goal in goals)
    rows = [(f"{one.threshold:.3f}", f"{one.accepted:.0%}", f"{one.error:.1%}") for one in points]
    title = "The error among the surest answers"
    return Grid(title, ["Score from", "Answers", "Wrong"], rows)


def _calibration(report: Evaluation) -> Grid:
    rows = [
        (f"{one.reliability:.3f}", f"{one.accuracy.of:,}", percent(one.accuracy))
        for one in reversed(report.calibration.bins)
    ]
    title = f"Calibration: the gate's score is off by {report.calibration.error:.3f} on average"
    return Grid(title, ["Mean score", "Rows", "Right"], rows)


def _steps(report: Evaluation) -> Grid:
    rows = [
        (STEP_NAMES[one.step], f"{one.rows:,}", f"{one.model_errors:,}", f"{one.errors:,}")
        for one in report.calibrated.steps
    ]
    return Grid("Who decided", ["", "Rows", "Model wrong", "Answer wrong"], rows)


def _worst_errors(report: Evaluation, most: int | None, length: int) -> Grid:
    rows = [
        (one.place, one.label, one.answer, f"{one.reliability:.3f}", excerpt(one.text, length))
        for one in report.worst_errors[:most]
    ]
    return Grid("Worst errors", ["Where", "True", "Answer", "Score", "Text"], rows, left=5)
