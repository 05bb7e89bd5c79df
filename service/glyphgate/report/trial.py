"""Answers labelled rows by the model alone, as they are served, and under the attention gate."""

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
from glyphgate.gate.decisions import Verdicts
from glyphgate.gate.scorers import EXPERT_RUNG, MODEL_RUNG
from glyphgate.gate.views import views_of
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
    escalated: Flags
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
    branches: dict[int, str]
    """The calibrated gate's, for the rows that need review and have one."""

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
    branches: dict[int, str] = {}
    normalization, lexicon = classifier.bundle.tokenizer.normalization, classifier.bundle.lexicon
    for chunk in chunks(rows):
        texts = [row.text for row in chunk]
        alone = classifier.read(texts, aggregation)
        if alone.errors:
            first = min(alone.errors)
            raise DataError(f"{chunk[first].place}: {alone.errors[first]}")
        labels.append(label_map.choices(old, alone.labels))
        confidence.append(task.top_probability(alone.probabilities))
        done = sum(map(len, ranks))
        probabilities = label_map.scores(old, alone.probabilities)
        true = task.top(truth[done : done + len(chunk)], probabilities)
        ranks.append(ranks_of(true, probabilities))
        served = classifier.answer(texts, aggregation)
        parts["calibrated"].append(_rulings(old, served, served.gate_score, true, label_map))
        tops = old.top(served.labels, served.order)
        for row, branch in served.branches.items():
            if moved := label_map.branch(branch, old.labels[tops[row]]):
                branches[done + row] = moved
        if classifier.has_attention:
            views = views_of(texts, normalization, lexicon, None).with_model(alone, lexicon)
            found = by_attention.climb(views, MODEL_RUNG, MODEL_RUNG)
            parts["attention"].append(_rulings(old, found, alone.attention, true, label_map))
        advance(len(chunk))
    rulings = {
        mode: Rulings(*map(np.concatenate, zip(*own, strict=True))) for mode, own in parts.items()
    }
    thresholds = {"calibrated": classifier.gate.threshold, "attention": by_attention.threshold}
    own = np.concatenate(labels), np.concatenate(confidence), np.concatenate(ranks)
    return Trial(task, rows, truth, *own, rulings, thresholds, branches)


def _rulings(
    task: Task, found: Verdicts, scores: Floats, true: Indices, label_map: LabelMap
) -> Rulings:
    judged = task.choose(found.judged)
    return Rulings(
        labels=label_map.choices(task, found.labels),
        model_labels=label_map.choices(task, judged),
        tops=task.top(judged, found.judged),
        scores=scores,
        accepted=found.accepted,
        needs_review=found.needs_review,
        escalated=found.rungs == EXPERT_RUNG,
        steps=found.steps,
        ranks=ranks_of(true, label_map.scores(task, found.final)),
    )
