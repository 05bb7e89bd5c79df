"""Answers as JSON values, under the field names of the message `Prediction`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glyphgate.bundle.task import highest
from glyphgate.gate.decisions import REASONS, SOURCES
from glyphgate.pipeline.answers import Answers
from glyphgate.prediction import Evidence, Window

Json = dict[str, Any]


def json_answers(answers: Answers, top_scores: int = 0, only: Iterable[str] = ()) -> list[Json]:
    """An object for each text. With `only`, the other fields are never worked out."""
    readings, decisions, model = answers.readings, answers.decisions, answers.model
    rows, steps = range(len(readings)), decisions.steps.tolist()
    columns: dict[str, Iterable[Any]] = {
        "label": map(model.top, answers.labels),
        "scores": _scores(answers, top_scores),
        "reliability": _floats(decisions.reliability),
        "attention_reliability": _floats(readings.attention),
        "source": (SOURCES[step].value for step in steps),
        "needs_review": decisions.needs_review.tolist(),
        "model_label": map(model.top, answers.model_labels),
        "rule_id": (decisions.rules.get(row, [""])[0] for row in rows),
        "evidence": (_evidence(answers.evidence(row)) for row in rows),
        "windows": (_windows(answers, row) for row in rows),
        "model": [model.name] * len(rows),
        "model_version": [model.version] * len(rows),
        "rules_version": [model.rules_version] * len(rows),
        "confidence": _floats(decisions.confidence),
        "labels": map(model.names, answers.labels),
        "review_reason": (REASONS[reason].value for reason in decisions.reasons.tolist()),
        "escalated": [decisions.escalated] * len(rows),
        "receipt": map(answers.receipt, rows),
        "audit": answers.audit.tolist(),
        "ranking": _rankings(answers, top_scores),
    }
    columns = {name: columns[name] for name in only or columns}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _floats(values: ArrayLike) -> Any:
    """With the fewest digits that give the same 32-bit float, as in protobuf's JSON."""
    return np.asarray(values, np.float32).astype("S").astype(float).tolist()


def _scores(answers: Answers, most: int) -> Iterator[dict[str, float]]:
    labels, scores = np.array(answers.model.task.labels, object), answers.decisions.probabilities
    best = highest(scores, most)
    for names, values in zip(
        labels[best], _floats(np.take_along_axis(scores, best, 1)), strict=True
    ):
        yield dict(zip(names, values, strict=True))


def _rankings(answers: Answers, most: int) -> Iterator[list[Json]]:
    names, (labels, values) = answers.model.task.labels, answers.decisions.ranking(most)
    for ranking in map(zip, labels.tolist(), _floats(values)):
        yield [{"label": names[label], "probability": value} for label, value in ranking]


def _evidence(spans: Sequence[Evidence]) -> list[Json]:
    weights = _floats([span.weight for span in spans]) if spans else []
    return [
        _span(span) | {"text": span.text, "weight": weight, "rule_id": span.rule_id}
        for span, weight in zip(spans, weights, strict=True)
    ]


def _windows(answers: Answers, row: int) -> list[Json]:
    length, label = len(answers.readings.texts.originals[row]), answers.model_labels[row]
    windows = answers.readings.windows.get(row) or [Window(0, length, answers.model.top(label))]
    return list(map(_span, windows))


def _span(span: Evidence | Window) -> Json:
    return {"start": span.start, "end": span.end, "label": span.label}
