"""Runs the model once over labelled rows, and puts each reading before both gates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.files import Row
from glyphgate.files.chunks import chunks
from glyphgate.gate.gate import Decisions
from glyphgate.report.statistics import Flags, Floats, Indices


class Rulings(NamedTuple):
    """What one gate did, with an entry for each row."""

    labels: Choices
    model_labels: Choices
    """What `scores` is about: the model's answer, or with the expert's opinion the pair's."""
    tops: Indices
    scores: Floats
    accepted: Flags
    needs_review: Flags
    steps: Indices


class Opinions(NamedTuple):
    """The model's own."""

    labels: Choices
    sureness: Scores


Columns = TypeVar("Columns", Rulings, Opinions)


@dataclass
class Trial:
    task: Task
    rows: Sequence[Row]
    truth: Choices
    model: Opinions
    rulings: dict[str, Rulings]
    thresholds: dict[str, float]


def run_trial(
    classifier: Classifier, rows: Sequence[Row], aggregation: str, advance: Callable[[int], None]
) -> Trial:
    task, by_attention = classifier.task, classifier.gate_with(classifier.rules, "attention")
    truth = task.truth([row.labels or () for row in rows], lambda row: rows[row].place)
    opinions, calibrated, attention = [], [], []
    for chunk in chunks(rows):
        readings = classifier.read([row.text for row in chunk], aggregation)
        if readings.errors:
            first = min(readings.errors)
            raise DataError(f"{chunk[first].place}: {readings.errors[first]}")
        opinions.append(Opinions(readings.labels, task.top_probability(readings.probabilities)))
        decisions = classifier.answer(readings).decisions
        calibrated.append(_rulings(task, decisions, decisions.reliability))
        if classifier.has_attention:
            attention.append(_rulings(task, by_attention.decide(readings), readings.attention))
        advance(len(chunk))
    rulings = {
        mode: _joined(parts)
        for mode, parts in [("calibrated", calibrated), ("attention", attention)]
        if parts
    }
    thresholds = {"calibrated": classifier.gate.threshold, "attention": by_attention.threshold}
    return Trial(task, rows, truth, _joined(opinions), rulings, thresholds)


def _rulings(task: Task, found: Decisions, scores: Floats) -> Rulings:
    tops = task.top(found.model_labels, found.probabilities)
    return Rulings(
        found.labels,
        found.model_labels,
        tops,
        scores,
        ~found.doubtful,
        found.needs_review,
        found.steps,
    )


def _joined(parts: list[Columns]) -> Columns:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
