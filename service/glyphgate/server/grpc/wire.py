"""From a batch's columns to the bytes of each `Prediction` message, with no message for each text.

In protobuf, messages laid end to end read as one. So the library writes each piece that answers
share, once, and a text's own numbers are put between those pieces.
"""

from dataclasses import asdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Ranked, highest
from glyphgate.gate.decisions import REASONS, SOURCES
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.review.receipt import SERIAL_LENGTH
from glyphgate_client.v1 import classifier_pb2 as pb

_FLOAT_BYTES, _LENGTH_DELIMITED = 4, 2


def field(number: int, content: bytes) -> bytes:
    """A message, as a field of another."""
    return header(number, len(content)) + content


def predictions(answers: Answers, top_scores: int = 0) -> list[bytes]:
    readings, decisions, model = answers.readings, answers.decisions, answers.model
    texts, long = readings.texts.originals, readings.windows
    escalated = decisions.escalated
    columns = (
        map(b"".join, _numbers(answers, top_scores).tolist()),
        answers.labels,
        answers.model_labels,
        decisions.steps.tolist(),
        decisions.reasons.tolist(),
        answers.audit.tolist(),
        answers.serials.tolist(),
    )
    rows = [
        numbers
        + _verdict(model, said, own[:1], step, reason, audit, escalated)
        + serial
        + (b"" if row in long else _whole_window(len(texts[row]), model.top(own)))
        for row, (numbers, said, own, step, reason, audit, serial) in enumerate(
            zip(*columns, strict=True)
        )
    ]
    for row in {*long, *decisions.rules}:
        rule_id, evidence = decisions.rules.get(row) or ("", readings.passages.get(row, ())[:1])
        spans = [pb.Window(start=w.start, end=w.end, label=w.label) for w in long.get(row, ())]
        rest = pb.Prediction(rule_id=rule_id, evidence=map(asdict, evidence), windows=spans)
        rows[row] += rest.SerializeToString()
    if decisions.branches:
        for row, branch in decisions.given_branches.items():
            rows[row] += _branch(branch)
        for row in answers.audited_branches:  # of a field that comes twice, the last counts
            rows[row] += pb.Prediction(receipt=answers.receipt(row)).SerializeToString()
    if (found := decisions.phrases).rows:
        spans_and_labels = found.owners, found.starts, found.ends, found.quote_ends, found.labels
        weights, labels = found.weights.astype("<f4").view("V4"), model.task.labels
        phrases = [
            _span(start, end, len(quote := _quote(texts[row][start:stop], labels[label])))
            + quote
            + weight
            for row, start, end, stop, label, weight in zip(
                *(column.tolist() for column in (*spans_and_labels, weights)), strict=True
            )
        ]
        for row, own in found.rows.items():
            rows[row] += b"".join(phrases[own])
    return rows


def _numbers(answers: Answers, top_scores: int) -> NDArray[np.object_]:
    """For each text, its floats, each after the bytes that say which field or label it is for."""
    decisions, heads = answers.decisions, _heads(answers.model)
    size, width = decisions.probabilities.shape
    best = highest(decisions.probabilities, top_scores)
    ranked, shares = decisions.ranking(top_scores)
    scores = decisions.probabilities[np.arange(size)[:, None], best]
    own = np.array([decisions.reliability, answers.readings.attention, decisions.confidence]).T
    values = np.concatenate([scores, shares, own], axis=1).astype("<f4", order="C")
    pieces = np.empty((size, 2 * values.shape[1]), object)
    pieces[:, :-6:2] = heads.take(np.concatenate([best, ranked + width], axis=1))
    pieces[:, -6::2], pieces[:, 1::2] = heads[-3:], values.view("V4")
    return pieces


@lru_cache(64)
def _heads(model: ModelIdentity) -> NDArray[np.object_]:
    """The bytes before each float: messages that hold only that float, with it cut off."""
    ranks = (pb.LabelProbability(label=label, probability=1) for label in model.task.labels)
    messages = [
        *(pb.Prediction(scores={label: 1}) for label in model.task.labels),
        *(pb.Prediction(ranking=[rank]) for rank in ranks),
        pb.Prediction(reliability=1),
        pb.Prediction(attention_reliability=1),
        pb.Prediction(confidence=1),
    ]
    return np.array([one.SerializeToString()[:-_FLOAT_BYTES] for one in messages], object)


@lru_cache(16_384)
def _quote(text: str, label: str) -> bytes:
    return pb.Evidence(text=text, label=label, weight=1).SerializeToString()[:-_FLOAT_BYTES]


@lru_cache(16_384)
def _span(start: int, end: int, quote_bytes: int) -> bytes:
    """The start of an entry in `evidence`, up to its quote."""
    span = pb.Evidence(start=start, end=end).SerializeToString()
    size = len(span) + quote_bytes + _FLOAT_BYTES
    return header(pb.Prediction.EVIDENCE_FIELD_NUMBER, size) + span


@lru_cache(4096)
def _verdict(
    model: ModelIdentity,
    said: Ranked,
    own: Ranked,
    step: int,
    reason: int,
    audit: bool,
    escalated: bool,
) -> bytes:
    """The fields that like answers share. The receipt is last, and lacks its serial."""
    verdict = pb.Prediction(
        label=model.top(said),
        branch="" if reason else model.top(said),
        labels=model.names(said),
        model_label=model.top(own),
        source=SOURCES[step].value,
        needs_review=bool(reason),
        review_reason=REASONS[reason].value,
        escalated=escalated,
        audit=audit,
        model=model.name,
        model_version=model.version,
        rules_version=model.rules_version,
    )
    receipt = pb.Prediction(receipt=model.receipt_head(said, audit) + "0" * SERIAL_LENGTH)
    return verdict.SerializeToString() + receipt.SerializeToString()[:-SERIAL_LENGTH]


@lru_cache(4096)
def _branch(name: str) -> bytes:
    return pb.Prediction(branch=name).SerializeToString()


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
