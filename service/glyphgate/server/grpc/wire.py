"""From a batch's columns to the bytes of each `Prediction` message, with no message for each text.

In protobuf, messages laid end to end read as one. So the library writes each piece that answers
share, once, and a text's numbers are patched into a piece of fixed layout.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Ranked, Scores, highest
from glyphgate.gate.gate import EXPERT, REASONS, SOURCES
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.model import Render
from glyphgate.review.receipt import SERIAL_LENGTH
from glyphgate.server.grpc.messages import evidence_messages
from glyphgate.server.grpc.wire_phrases import phrase_fields
from glyphgate.text.ragged import Indexes
from glyphgate_client.v1 import classifier_pb2 as pb

_FLOAT = struct.Struct("<f")
_LENGTH_DELIMITED = 2


def field(number: int, content: bytes) -> bytes:
    """A message, as a field of another."""
    return header(number, len(content)) + content


@lru_cache(64)
def renderer(top_scores: int) -> Render[bytes]:
    """One object for each number, so that calls which ask for the same share a batch."""
    return partial(predictions, top_scores=top_scores)


def predictions(answers: Answers, top_scores: int = 0) -> list[bytes]:
    readings, decisions, model = answers.readings, answers.decisions, answers.model
    labels, long = model.task.labels, readings.windows
    is_cut = 0 < top_scores < len(labels)
    scores = decisions.probabilities[:, : 0 if is_cut else None]
    template, places = _numbers_layout(model, is_cut)
    numbers = np.empty((len(readings), scores.shape[1] + 3), "<f4")
    numbers[:, :-3], numbers[:, -3] = scores, decisions.reliability
    numbers[:, -2], numbers[:, -1] = readings.attention, decisions.confidence
    matrix = np.frombuffer(template * len(readings), np.uint8).reshape(len(readings), -1).copy()
    matrix[:, places] = numbers.view(np.uint8)
    columns = (
        matrix.view(f"V{len(template)}").ravel().tolist(),
        answers.labels,
        answers.model_labels,
        decisions.steps.tolist(),
        decisions.reasons.tolist(),
        answers.audit.tolist(),
        answers.serials.tolist(),
        map(len, readings.texts.originals),
    )
    score_heads, ranking_heads = _entry_heads(model)
    rows = [
        patched
        + _verdict(model, said, own[:1], step, reason, audit)
        + serial
        + (b"" if row in long else _whole_window(length, labels[own[0]] if own else ""))
        for row, (patched, said, own, step, reason, audit, serial, length) in enumerate(
            zip(*columns, strict=True)
        )
    ]
    rows = _with_entries(rows, ranking_heads, *decisions.ranking(top_scores))
    if is_cut:
        best = highest(decisions.probabilities, top_scores)
        values = np.take_along_axis(decisions.probabilities, best, axis=1)
        rows = _with_entries(rows, score_heads, best, values)
    for row, windows in long.items():
        spans = [pb.Window(start=w.start, end=w.end, label=w.label) for w in windows]
        passage = () if row in decisions.rules else readings.passages.get(row, ())[:1]
        rows[row] += pb.Prediction(
            windows=spans, evidence=evidence_messages(passage)
        ).SerializeToString()
    for row, (rule_id, evidence) in decisions.rules.items():
        rule = pb.Prediction(rule_id=rule_id, evidence=evidence_messages(evidence))
        rows[row] += rule.SerializeToString()
    for row, fields in phrase_fields(decisions.phrases, readings.texts, tuple(labels)).items():
        rows[row] += fields
    return rows


def _with_entries(
    rows: list[bytes], heads: NDArray[np.object_], labels: Indexes, values: Scores
) -> list[bytes]:
    """Adds to each row an entry for each of its labels: the label's head, and then its value."""
    pieces = np.empty((len(rows), 1 + 2 * labels.shape[1]), object)
    pieces[:, 0], pieces[:, 1::2] = np.array(rows, object), heads.take(labels)
    pieces[:, 2::2] = values.astype("<f4", order="C").view("V4")
    return list(map(b"".join, pieces.tolist()))


@lru_cache(64)
def _entry_heads(model: ModelIdentity) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """For each label, its entry in `scores` and in `ranking`, up to the number that ends it."""

    def heads(messages: Iterable[pb.Prediction]) -> NDArray[np.object_]:
        return np.array([one.SerializeToString()[: -_FLOAT.size] for one in messages], object)

    ranks = (pb.LabelProbability(label=label, probability=1) for label in model.task.labels)
    return (
        heads(pb.Prediction(scores={label: 1}) for label in model.task.labels),
        heads(pb.Prediction(ranking=[rank]) for rank in ranks),
    )


@lru_cache(64)
def _numbers_layout(model: ModelIdentity, without_scores: bool) -> tuple[bytes, Indexes]:
    """What all of a model's answers share, and the bytes of it that hold each one's numbers."""
    template = pb.Prediction(
        model=model.name, model_version=model.version, rules_version=model.rules_version
    )
    pieces = (
        [] if without_scores else [pb.Prediction(scores={label: 1}) for label in model.task.labels]
    )
    pieces += [
        pb.Prediction(reliability=1),
        pb.Prediction(attention_reliability=1),
        pb.Prediction(confidence=1),
    ]
    content, places = template.SerializeToString(), list[int]()
    for piece in pieces:  # each ends in its number
        content += piece.SerializeToString()
        places += range(len(content) - _FLOAT.size, len(content))
    return content, np.array(places)


@lru_cache(4096)
def _verdict(
    model: ModelIdentity, said: Ranked, own: Ranked, step: int, reason: int, audit: bool
) -> bytes:
    """Ends where the receipt's serial belongs."""
    verdict = pb.Prediction(
        label=model.top(said),
        labels=model.names(said),
        model_label=model.top(own),
        source=SOURCES[step].value,
        needs_review=bool(reason),
        review_reason=REASONS[reason].value,
        escalated=step == EXPERT,
        audit=audit,
    )
    receipt = pb.Prediction(receipt=model.receipt_head(said, audit) + "0" * SERIAL_LENGTH)
    return verdict.SerializeToString() + receipt.SerializeToString()[:-SERIAL_LENGTH]


@lru_cache(4096)
def _whole_window(length: int, label: str) -> bytes:
    return pb.Prediction(windows=[pb.Window(end=length, label=label)]).SerializeToString()


@lru_cache(4096)
def header(number: int, length: int) -> bytes:
    encoded = [number << 3 | _LENGTH_DELIMITED]
    while length > 0x7F:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])
