"""Answers as JSON values, under the field names of the message `Prediction`."""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import ArrayLike

from glyphgate.bundle.task import highest
from glyphgate.gate.decisions import REASONS, SOURCES
from glyphgate.pipeline.answers import Answers
from glyphgate.prediction import Evidence

Json = dict[str, Any]
_SOURCES, _REASONS = [one.value for one in SOURCES], [one.value for one in REASONS]
_NO_PHRASES = slice(0)


def json_answers(answers: Answers, top_scores: int = 0, only: Iterable[str] = ()) -> list[Json]:
    """An object for each text. With `only`, the other fields are never worked out."""
    readings, decisions, model = answers.readings, answers.decisions, answers.model
    rows = range(len(readings))
    columns: dict[str, Callable[[], Iterable[Any]]] = {
        "label": lambda: map(model.top, answers.labels),
        "scores": lambda: _scores(answers, top_scores),
        "reliability": lambda: _floats(decisions.reliability),
        "attention_reliability": lambda: _floats(readings.attention),
        "source": lambda: map(_SOURCES.__getitem__, decisions.steps.tolist()),
        "needs_review": decisions.needs_review.tolist,
        "model_label": lambda: map(model.top, answers.model_labels),
        "rule_id": lambda: [decisions.rules.get(row, ("",))[0] for row in rows],
        "evidence": lambda: _evidence(answers),
        "windows": lambda: _windows(answers),
        "model": lambda: repeat(model.name, len(rows)),
        "model_version": lambda: repeat(model.version, len(rows)),
        "rules_version": lambda: repeat(model.rules_version, len(rows)),
        "confidence": lambda: _floats(decisions.confidence),
        "labels": lambda: _each_once(model.names, answers.labels),
        "review_reason": lambda: map(_REASONS.__getitem__, decisions.reasons.tolist()),
        "escalated": lambda: repeat(decisions.escalated, len(rows)),
        "receipt": lambda: _receipts(answers),
        "audit": answers.audit.tolist,
        "ranking": lambda: _rankings(answers, top_scores),
    }
    names = tuple(only or columns)
    values = zip(*(columns[name]() for name in names), strict=True)
    return list(map(dict, map(zip, repeat(names), values)))


def _floats(values: ArrayLike) -> Any:
    """With the fewest digits that give the same 32-bit float, as in protobuf's JSON."""
    singles = np.ascontiguousarray(values, np.float32)
    return orjson.loads(orjson.dumps(singles, option=orjson.OPT_SERIALIZE_NUMPY))


def _each_once(function: Callable[[Any], Any], keys: list[Any]) -> Iterable[Any]:
    return map({key: function(key) for key in set(keys)}.__getitem__, keys)


def _receipts(answers: Answers) -> Iterable[str]:
    kinds = list(zip(answers.labels, answers.audit.tolist(), strict=True))
    heads = _each_once(lambda kind: answers.model.receipt_head(*kind), kinds)
    return map(str.__add__, heads, map(bytes.decode, answers.serials.tolist()))


def _scores(answers: Answers, most: int) -> Iterable[dict[str, float]]:
    labels, scores = np.array(answers.model.task.labels, object), answers.decisions.probabilities
    best = highest(scores, most)
    values = _floats(scores[np.arange(len(best))[:, None], best])
    return map(dict, map(zip, labels.take(best).tolist(), values))


def _rankings(answers: Answers, most: int) -> Iterable[list[Json]]:
    names, (labels, values) = answers.model.task.labels, answers.decisions.ranking(most)
    pairs = zip(labels.ravel().tolist(), _floats(values.ravel()), strict=True)
    entries = [{"label": names[label], "probability": value} for label, value in pairs]
    width = labels.shape[1]
    return [entries[first : first + width] for first in range(0, len(entries), width)]


def _evidence(answers: Answers) -> list[list[Json]]:
    readings, decisions, names = answers.readings, answers.decisions, answers.model.task.labels
    texts, found = readings.texts.originals, decisions.phrases
    spans = found.owners, found.starts, found.ends, found.quote_ends, found.labels
    phrases = [
        _span(start, end, texts[row][start:stop], names[label], weight)
        for row, start, end, stop, label, weight in zip(
            *(column.tolist() for column in spans), _floats(found.weights), strict=True
        )
    ]
    rows = [phrases[found.rows.get(row, _NO_PHRASES)] for row in range(len(texts))]
    for row in {*decisions.rules, *readings.passages}:
        rows[row] = list(map(_of_evidence, answers.evidence(row)))
    return rows


def _span(start: int, end: int, text: str, label: str, weight: float, rule_id: str = "") -> Json:
    return {
        "start": start,
        "end": end,
        "text": text,
        "label": label,
        "weight": weight,
        "rule_id": rule_id,
    }


def _of_evidence(one: Evidence) -> Json:
    return _span(one.start, one.end, one.text, one.label, _floats([one.weight])[0], one.rule_id)


def _windows(answers: Answers) -> list[list[Json]]:
    readings, labels = answers.readings, map(answers.model.top, answers.model_labels)
    rows = [
        [{"start": 0, "end": len(text), "label": label}]
        for text, label in zip(readings.texts.originals, labels, strict=True)
    ]
    for row, windows in readings.windows.items():
        rows[row] = [{"start": one.start, "end": one.end, "label": one.label} for one in windows]
    return rows
