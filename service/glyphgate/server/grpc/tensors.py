"""Texts out of, and predictions into, the tensors of the Open Inference Protocol."""

import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from glyphgate.errors import InvalidInput
from glyphgate.gate.gate import EXPERT, REASONS, SOURCES
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.server.grpc.inference import open_inference_pb2 as pb
from glyphgate.settings import MAX_TEXTS

# But for the scores, each has one element for each text: the field of `Prediction` with its name.
_OUTPUTS = {
    "label": "BYTES",
    "reliability": "FP32",
    "attention_reliability": "FP32",
    "source": "BYTES",
    "needs_review": "BOOL",
    "model_label": "BYTES",
    "rule_id": "BYTES",
    "scores": "FP32",
    "score_labels": "BYTES",
    "confidence": "FP32",
    "labels": "BYTES",  # a JSON list
    "review_reason": "BYTES",
    "escalated": "BOOL",
    "receipt": "BYTES",
    "audit": "BOOL",
}
_COLUMNS = [name for name in _OUTPUTS if name not in ("scores", "score_labels")]
FIELDS = {"BYTES": "bytes_contents", "FP32": "fp32_contents", "BOOL": "bool_contents"}
_LENGTH = struct.Struct("<I")


class Row(NamedTuple):
    model: ModelIdentity
    elements: tuple[Any, ...]
    """Of each of `_COLUMNS`."""
    scores: list[float]

    def scores_for(self, labels: Sequence[str]) -> Sequence[float]:
        """A canary may have other labels than the response's."""
        if self.model.task.labels == labels:
            return self.scores
        own = dict(zip(self.model.task.labels, self.scores, strict=True))
        return [own.get(label, 0.0) for label in labels]


def describe(metadata: pb.ModelMetadataResponse, labels: Sequence[str]) -> None:
    metadata.inputs.add(name="text", datatype="BYTES", shape=[-1])
    for name, datatype in _OUTPUTS.items():
        metadata.outputs.add(name=name, datatype=datatype, shape=_shape(name, [-1], labels))


def read_texts(request: pb.ModelInferRequest) -> list[str]:
    """The one input may have any name."""
    if len(request.inputs) != 1 or request.inputs[0].datatype != "BYTES":
        raise InvalidInput("the model takes exactly one input, of datatype BYTES")
    tensor, raw = request.inputs[0], request.raw_input_contents
    shape = list(tensor.shape)
    if not shape or shape[1:] not in ([], [1]) or not 0 <= shape[0] <= MAX_TEXTS:
        raise InvalidInput(f"the input's shape must be [n] or [n, 1], with n at most {MAX_TEXTS:,}")
    if len(raw) + bool(tensor.contents.bytes_contents) > 1:
        raise InvalidInput("send the texts once: in contents, or in one raw_input_contents")

    texts: list[str] = []
    for element in unpack(raw[0]) if raw else tensor.contents.bytes_contents:
        if len(texts) == shape[0]:
            raise InvalidInput(f"the input holds more texts than the {shape[0]} of its shape")
        try:
            texts.append(element.decode())
        except UnicodeDecodeError as error:
            raise InvalidInput(f"text {len(texts)}: byte {error.start} is not UTF-8") from None
    if len(texts) < shape[0]:
        raise InvalidInput(f"the input holds {len(texts)} texts, but its shape says {shape[0]}")
    return texts


def wanted_outputs(request: pb.ModelInferRequest) -> list[str]:
    names = list(dict.fromkeys(output.name for output in request.outputs))
    if not _OUTPUTS.keys() >= set(names):
        raise InvalidInput(f"a requested output is not one of {', '.join(_OUTPUTS)}")
    return names or list(_OUTPUTS)


def rows(answers: Answers) -> list[Row]:
    readings, decisions, model = answers.readings, answers.decisions, answers.model
    every, steps = range(len(readings)), decisions.steps.tolist()
    lists = {
        said: json.dumps(model.names(said), ensure_ascii=False) for said in set(answers.labels)
    }
    found: dict[str, Iterable[Any]] = {
        "label": map(model.top, answers.labels),
        "reliability": decisions.reliability.tolist(),
        "attention_reliability": readings.attention.tolist(),
        "source": [SOURCES[step].value for step in steps],
        "needs_review": decisions.needs_review.tolist(),
        "model_label": map(model.top, answers.model_labels),
        "rule_id": [decisions.rules.get(row, [""])[0] for row in every],
        "confidence": decisions.confidence.tolist(),
        "labels": map(lists.__getitem__, answers.labels),
        "review_reason": [REASONS[reason].value for reason in decisions.reasons.tolist()],
        "escalated": [step == EXPERT for step in steps],
        "receipt": map(answers.receipt, every),
        "audit": answers.audit.tolist(),
    }
    elements = zip(*map(found.__getitem__, _COLUMNS), strict=True)
    return [
        Row(model, *own) for own in zip(elements, decisions.probabilities.tolist(), strict=True)
    ]


def columns(rows: Sequence[Row], labels: Sequence[str]) -> dict[str, Sequence[Any]]:
    """Every output's elements."""
    found = {name: [row.elements[place] for row in rows] for place, name in enumerate(_COLUMNS)}
    scores = [score for row in rows for score in row.scores_for(labels)]
    return {**found, "scores": scores, "score_labels": labels}


def add_output(
    response: pb.ModelInferResponse,
    request: pb.ModelInferRequest,
    name: str,
    values: Sequence[Any],
    labels: Sequence[str],
) -> None:
    """It follows the input: [n] or [n, 1], raw or contents."""
    datatype = _OUTPUTS[name]
    if datatype == "BYTES":
        values = [value.encode() for value in values]
    shape = _shape(name, request.inputs[0].shape, labels)
    output = response.outputs.add(name=name, datatype=datatype, shape=shape)
    if request.raw_input_contents:
        response.raw_output_contents.append(pack(datatype, values))
    else:
        getattr(output.contents, FIELDS[datatype]).extend(values)


def _shape(name: str, texts: Sequence[int], labels: Sequence[str]) -> Sequence[int]:
    return {"scores": [texts[0], len(labels)], "score_labels": [len(labels)]}.get(name, texts)


def pack(datatype: str, values: Sequence[Any]) -> bytes:
    if datatype == "BYTES":
        return b"".join(_LENGTH.pack(len(value)) + value for value in values)
    return struct.pack(f"<{len(values)}{'f' if datatype == 'FP32' else '?'}", *values)


def unpack(raw: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(raw):
        start = end + _LENGTH.size
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise InvalidInput(
                "raw_input_contents ends inside a text; each is a 4-byte little-endian length "
                "and then that many bytes"
            )
        yield raw[start:end]
