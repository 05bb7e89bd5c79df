"""Runs the model once over labelled rows, and puts each reading before both gates."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.task import Choices, Scores, Task, ranks_of
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.files.table import Row, chunks
from glyphgate.gate.gate import Decisions, Gate
from glyphgate.report.statistics import Flags, Floats, Indices


class Rulings(NamedTuple):
    """What one gate did, with an entry for each row."""

    labels: Choices
    model_labels: Choices
    """What `scores` is about, and the gate judged: the answer before any rule."""
    tops: Indices
    """Among the bundle's own labels, whatever --map calls them."""
    scores: Floats
    accepted: Flags
    needs_review: Flags
    steps: Indices
    ranks: Indices
    """The true label's place in the answer's ranking. It means nothing with several labels."""


@dataclass
class Trial:
    task: Task
    rows: Sequence[Row]
    truth: Choices
    own_labels: Choices
    """The model's answers before any gate, and below, their probabilities."""
    own_confidence: Scores
    own_ranks: Indices
    rulings: dict[str, Rulings]
    thresholds: dict[str, float]

    def is_right(self, said: Choices) -> Flags:
        return self.task.right(said, self.truth)


def run_trial(
    classifier: Classifier,
    rows: Sequence[Row],
    aggregation: str,
    advance: Callable[[int], None],
    label_map: LabelMap,
) -> Trial:
    """The rows have the map's new labels, and the answers are given them."""
    old, by_attention = classifier.task, classifier.gate_with(classifier.rules, "attention")
    task = label_map.task(old)
    truth = task.truth([row.labels or () for row in rows], lambda row: rows[row].place)
    labels, confidence, parts = [], [], defaultdict(list)
    ranks: list[Indices] = []
    for chunk in chunks(rows):
        readings = classifier.read([row.text for row in chunk], aggregation)
        if readings.errors:
            first = min(readings.errors)
            raise DataError(f"{chunk[first].place}: {readings.errors[first]}")
        labels.append(label_map.choices(old, readings.labels))
        confidence.append(task.top_probability(readings.probabilities))
        done = sum(map(len, ranks))
        probabilities = label_map.scores(old, readings.probabilities)
        true = task.top(truth[done : done + len(chunk)], probabilities)
        ranks.append(ranks_of(true, probabilities))
        decisions = classifier.answer(readings).decisions
        parts["calibrated"].append(
            _rulings(classifier.gate, decisions, decisions.gate_score, true, label_map)
        )
        if classifier.has_attention:
            decisions = by_attention.decide(readings)
            parts["attention"].append(
                _rulings(by_attention, decisions, readings.attention, true, label_map)
            )
        advance(len(chunk))
    rulings = {
        mode: Rulings(*map(np.concatenate, zip(*own, strict=True))) for mode, own in parts.items()
    }
    thresholds = {"calibrated": classifier.gate.threshold, "attention": by_attention.threshold}
    own = np.concatenate(labels), np.concatenate(confidence), np.concatenate(ranks)
    return Trial(task, rows, truth, *own, rulings, thresholds)


def _rulings(
    gate: Gate, found: Decisions, scores: Floats, true: Indices, label_map: LabelMap
) -> Rulings:
    judged = found.final if gate.judges_final else found.probabilities
    labels, accepted = gate.task.choose(judged), ~found.doubtful
    tops = gate.task.top(labels, judged)
    ranks = ranks_of(true, label_map.scores(gate.task, found.final))
    final, labels = (label_map.choices(gate.task, one) for one in (found.labels, labels))
    return Rulings(final, labels, tops, scores, accepted, found.needs_review, found.steps, ranks)
