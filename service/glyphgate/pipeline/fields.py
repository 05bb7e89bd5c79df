"""The fields of an answer, and where each comes from. `classifier.proto` says what they mean.

Python's `Prediction` and JSON are both written from this table. Protobuf and Arrow are written
straight from the arrays, for speed, and a test holds them to it.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from enum import Enum
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import highest
from glyphgate.gate.decisions import REASONS, SOURCES
from glyphgate.pipeline.answers import Answers
from glyphgate.prediction import Evidence, LabelProbability, Prediction, Window

FIELDS = tuple(field.name for field in fields(Prediction))
_NO_PHRASES = slice(0)


class Style(NamedTuple):
    """What an output makes of numbers, of enums and of the parts of an answer."""

    floats: Callable[[NDArray[Any]], Any] = np.ndarray.tolist
    enum: Callable[[Enum], Any] = lambda member: member
    evidence: Callable[[int, int, str, str, float, str], Any] = Evidence
    window: Callable[[int, int, str], Any] = Window
    rank: Callable[[str, float], Any] = LabelProbability
    sorts_scores: bool = False
    """Otherwise they are in the order of the model's labels."""


def predictions(answers: Answers) -> list[Prediction]:
    return list(map(Prediction, *columns(answers, FIELDS, Style())))


def columns(
    answers: Answers, names: Iterable[str], style: Style, top_scores: int = 0
) -> list[Iterable[Any]]:
    """For each named field, its value in each row. The other fields are never worked out."""
    readings, decisions, model = answers.readings, answers.decisions, answers.model
    size = len(readings)

    def members(enums: tuple[Enum, ...], positions: NDArray[Any]) -> Iterable[Any]:
        return map(list(map(style.enum, enums)).__getitem__, positions.tolist())

    table: dict[str, Callable[[], Iterable[Any]]] = {
        "label": lambda: _each_once(model.top, answers.labels),
        "scores": lambda: _scores(answers, style, top_scores),
        "reliability": lambda: style.floats(decisions.reliability),
        "attention_reliability": lambda: style.floats(readings.attention),
        "source": lambda: members(SOURCES, decisions.steps),
        "needs_review": lambda: decisions.needs_review.tolist(),
        "model_label": lambda: _each_once(model.top, answers.model_labels),
        "rule_id": lambda: [decisions.rules.get(row, ("",))[0] for row in range(size)],
        "evidence": lambda: _evidence(answers, style),
        "windows": lambda: _windows(answers, style),
        "model": lambda: repeat(model.name, size),
        "model_version": lambda: repeat(model.version, size),
        "rules_version": lambda: repeat(model.rules_version, size),
        "confidence": lambda: style.floats(decisions.confidence),
        "labels": lambda: map(list, _each_once(model.names, answers.labels)),
        "review_reason": lambda: members(REASONS, decisions.reasons),
        "escalated": lambda: repeat(decisions.escalated, size),
        "receipt": lambda: _receipts(answers),
        "audit": answers.audit.tolist,
        "ranking": lambda: _rankings(answers, style, top_scores),
        "branch": lambda: _branches(answers),
    }
    return [table[name]() for name in names]


def _each_once(function: Callable[[Any], Any], keys: list[Any]) -> Iterable[Any]:
    return map({key: function(key) for key in set(keys)}.__getitem__, keys)


def _receipts(answers: Answers) -> Iterable[str]:
    kinds = list(zip(answers.labels, answers.audit.tolist(), strict=True))
    heads = _each_once(lambda kind: answers.model.receipt_head(*kind), kinds)
    receipts = list(map(str.__add__, heads, map(bytes.decode, answers.serials.tolist())))
    for row in answers.audited_branches:
        receipts[row] = answers.receipt(row)
    return receipts


def _branches(answers: Answers) -> Iterable[str]:
    decisions, names = answers.decisions, answers.model.task.labels
    branches = [
        "" if reason or not ranked else names[ranked[0]]
        for ranked, reason in zip(answers.labels, decisions.reasons.tolist(), strict=True)
    ]
    if decisions.branches:
        for row, branch in decisions.given_branches.items():
            branches[row] = branch
    return branches


def _scores(answers: Answers, style: Style, most: int) -> Iterable[dict[str, float]]:
    labels, scores = answers.model.task.labels, answers.decisions.probabilities
    if not style.sorts_scores:
        return map(dict, map(zip, repeat(labels), style.floats(scores)))
    best = highest(scores, most)
    values = style.floats(scores[np.arange(len(best))[:, None], best])
    return map(dict, map(zip, np.array(labels, object).take(best).tolist(), values))


def _rankings(answers: Answers, style: Style, most: int) -> list[list[Any]]:
    labels, values = answers.decisions.ranking(most)
    names = map(answers.model.task.labels.__getitem__, labels.ravel().tolist())
    entries, width = list(map(style.rank, names, style.floats(values.ravel()))), labels.shape[1]
    return [entries[first : first + width] for first in range(0, len(entries), width)]


def _evidence(answers: Answers, style: Style) -> list[list[Any]]:
    readings, decisions, names = answers.readings, answers.decisions, answers.model.task.labels
    texts, found, evidence = readings.texts.originals, decisions.phrases, style.evidence
    spans = found.owners, found.starts, found.ends, found.quote_ends, found.labels
    phrases = [
        evidence(start, end, texts[row][start:stop], names[label], weight, "")
        for row, start, end, stop, label, weight in zip(
            *(column.tolist() for column in spans), style.floats(found.weights), strict=True
        )
    ]
    rows = [phrases[found.rows.get(row, _NO_PHRASES)] for row in range(len(texts))]
    for row in {*decisions.rules, *readings.passages}:
        own = answers.evidence(row)
        weights = style.floats(np.array([one.weight for one in own]))
        rows[row] = [
            evidence(one.start, one.end, one.text, one.label, weight, one.rule_id)
            for one, weight in zip(own, weights, strict=True)
        ]
    return rows


def _windows(answers: Answers, style: Style) -> list[list[Any]]:
    readings, window = answers.readings, style.window
    labels = _each_once(answers.model.top, answers.model_labels)
    rows = [
        [window(0, len(text), label)]
        for text, label in zip(readings.texts.originals, labels, strict=True)
    ]
    for row, windows in readings.windows.items():
        rows[row] = [window(one.start, one.end, one.label) for one in windows]
    return rows
