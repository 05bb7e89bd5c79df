"""The Open Inference Protocol of KServe and Triton: what its gRPC and REST forms share."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from glyphgate import __version__
from glyphgate.batching.group import Options
from glyphgate.errors import InvalidInput, UnknownModel
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import answered
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.server.calls import Calls, renderer
from glyphgate.server.json_answers import Json, json_answers
from glyphgate.server.models.registry import ServedModel
from glyphgate.settings import MAX_TEXTS

SERVICE = "inference.GRPCInferenceService"
SERVER_METADATA = {"name": "glyphgate", "version": __version__}
EXTENSIONS = ["classification"]
# Each but `score_labels` is the field of `Prediction` with its name.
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
    "ranking": "BYTES",  # a JSON list
    "model_version": "BYTES",
    "branch": "BYTES",
}
_LENGTH = struct.Struct("<I")
_KINDS = {str: "a string", bool: "a bool", int: "an integer"}


def find(calls: Calls, name: str, version: str = "") -> ServedModel | Pipeline:
    served = calls.models.find(name)
    if not version:
        return served
    for pipeline in served.answering:
        if pipeline.model.bundle.version == version:
            return pipeline
    model = served.model
    raise UnknownModel(f"no such version; {model.name} is loaded at {model.bundle.version}")


def is_loaded(calls: Calls, name: str, version: str = "") -> bool:
    with suppress(UnknownModel):
        return bool(find(calls, name, version))
    return False


def model_metadata(calls: Calls, name: str, version: str = "") -> Json:
    model = find(calls, name, version).model
    return {
        "name": model.name,
        "versions": [one.model.bundle.version for one in calls.models.find(name).answering],
        "platform": "glyphgate",
        "inputs": [{"name": "text", "datatype": "BYTES", "shape": [-1]}],
        "outputs": [_describe(output, [-1], model.labels) for output in _OUTPUTS],
    }


def check_inputs(datatypes: Sequence[str]) -> None:
    if list(datatypes) != ["BYTES"]:
        raise InvalidInput("the model takes exactly one input, of datatype BYTES")


def read_texts(shape: list[int], elements: Iterable[bytes]) -> list[str]:
    if not shape or shape[1:] not in ([], [1]) or not 0 <= shape[0] <= MAX_TEXTS:
        raise InvalidInput(f"the input's shape must be [n] or [n, 1], with n at most {MAX_TEXTS:,}")
    texts: list[str] = []
    for element in elements:
        if len(texts) == shape[0]:
            raise InvalidInput(f"the input holds more texts than the {shape[0]} of its shape")
        try:
            texts.append(element.decode())
        except UnicodeDecodeError as error:
            raise InvalidInput(f"text {len(texts)}: byte {error.start} is not UTF-8") from None
    if len(texts) < shape[0]:
        raise InvalidInput(f"the input holds {len(texts)} texts, but its shape says {shape[0]}")
    return texts


async def infer(
    calls: Calls,
    served: ServedModel | Pipeline,
    texts: list[str],
    shape: list[int],
    parameters: Mapping[str, Any],
    outputs: Mapping[str, Mapping[str, Any]],
    deadline: float | None = None,
) -> Json:
    """The response in its JSON form. `outputs` has the parameters of each that was asked for."""
    if not outputs.keys() <= _OUTPUTS.keys():
        raise InvalidInput(f"a requested output is not one of {', '.join(_OUTPUTS)}")
    aggregation = _parameter(parameters, "aggregation", str)
    options = Options(
        aggregation, deadline, skip_expert=_parameter(parameters, "skip_expert", bool)
    )
    counts = {name: _class_count(name, outputs.get(name, {})) for name in outputs or _OUTPUTS}
    model, rows, render = served.model, [], renderer(_fields, frozenset(counts))
    for position, found in enumerate(await calls.classify(texts, served, render, options)):
        if isinstance(found, InvalidInput):  # the protocol has no error for one element
            raise InvalidInput(f"text {position}: {found}")
        rows.append(answered(found))
    versions = sorted({row["model_version"] for row in rows}) or [model.bundle.version]
    return {
        "model_name": model.name,
        "model_version": ",".join(versions),  # with a canary, two may have answered
        "outputs": [
            _classes(rows, model.labels, count)
            if count
            else _describe(name, shape, model.labels) | {"data": _data(name, rows, model.labels)}
            for name, count in counts.items()
        ],
    }


def _fields(answers: Answers, outputs: frozenset[str]) -> list[Json]:
    return json_answers(answers, only=outputs - {"score_labels"} | {"model_version"})


def _parameter(parameters: Mapping[str, Any], name: str, kind: type) -> Any:
    if (value := parameters.get(name)) is not None and type(value) is not kind:
        raise InvalidInput(f"the parameter {name} must be {_KINDS[kind]}")
    return value or kind()


def _class_count(output: str, parameters: Mapping[str, Any]) -> int:
    count: int = _parameter(parameters, "classification", int)
    if count < 0 or (count and output != "scores"):
        raise InvalidInput(
            "the parameter classification is a positive number, for the output scores"
        )
    return count


def _classes(rows: list[Json], labels: Sequence[str], count: int) -> Json:
    """Triton's classification extension: each text's highest scores, as SCORE:INDEX:LABEL."""
    count, data = min(count, len(labels)), []
    for row in rows:
        scores = _data("scores", [row], labels)
        best = sorted(range(len(labels)), key=scores.__getitem__, reverse=True)[:count]
        data += [f"{scores[index]:f}:{index}:{labels[index]}" for index in best]
    return {"name": "scores", "datatype": "BYTES", "shape": [len(rows), count], "data": data}


def _describe(name: str, texts_shape: list[int], labels: Sequence[str]) -> Json:
    shapes = {"scores": [texts_shape[0], len(labels)], "score_labels": [len(labels)]}
    return {"name": name, "datatype": _OUTPUTS[name], "shape": shapes.get(name, texts_shape)}


def _data(name: str, rows: list[Json], labels: Sequence[str]) -> Sequence[Any]:
    if name == "score_labels":
        return labels
    if name == "scores":  # a canary may lack some of the model's labels
        return [row["scores"].get(label, 0.0) for row in rows for label in labels]
    if name in ("labels", "ranking"):
        return [orjson.dumps(row[name]).decode() for row in rows]
    return [row[name] for row in rows]


def pack(datatype: str, data: Sequence[Any]) -> bytes:
    """A tensor in the raw form, in which each string follows its length."""
    if datatype == "BYTES":
        return b"".join([_LENGTH.pack(len(one)) + one for one in map(str.encode, data)])
    return struct.pack(f"<{len(data)}{'f' if datatype == 'FP32' else '?'}", *data)


def unpack(raw: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise InvalidInput(
                "raw_input_contents ends inside a text; each is a 4-byte little-endian length "
                "and then that many bytes"
            )
        yield raw[start:end]
