"""`/predict`, as text-embeddings-inference has it. It answers with the server's first model."""

from functools import partial
from typing import Any

from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import answered
from glyphgate.pipeline.pipeline import Options
from glyphgate.server.calls import Calls
from glyphgate.server.http.route import (
    Refused,
    Reply,
    Request,
    Route,
    as_json,
    json_object,
    status_of,
)

_SERVICE = "tei.v1.Predict"
_TEXT = {"type": "string"}
_ONE = {"type": "array", "items": _TEXT, "minItems": 1, "maxItems": 1}
_REQUEST = {
    "type": "object",
    "required": ["inputs"],
    "properties": {
        "inputs": {"anyOf": [_TEXT, _ONE, {"type": "array", "items": _ONE}]},
        "raw_scores": {"type": "boolean"},
        "truncate": {"type": ["boolean", "null"], "description": "Ignored: nothing is truncated."},
        "truncation_direction": {"type": "string", "description": "Ignored."},
    },
}
_SCORE = {"type": "object", "properties": {"label": _TEXT, "score": {"type": "number"}}}
_SCORES = {"type": "array", "items": _SCORE}
_RESPONSE = {"anyOf": [_SCORES, {"type": "array", "items": _SCORES}]}
_KINDS = {413: "validation", 429: "overloaded", 503: "unhealthy", 424: "backend"}

Scored = list[dict[str, Any]]


def routes(calls: Calls) -> list[Route]:
    summary = "The scores of each label, the highest first, as text-embeddings-inference gives them"
    handle, schemas = partial(_predict, calls), (_REQUEST, _RESPONSE)
    return [Route("POST", "/predict", _SERVICE, "Predict", handle, summary, schemas, _refuse)]


async def _predict(calls: Calls, request: Request) -> Reply:
    fields = json_object(request.body)
    texts, is_batch = _texts(fields.get("inputs"))
    if not isinstance(raw := fields.get("raw_scores", False), bool):
        raise Refused("raw_scores must be true or false", 422)
    try:
        found = await calls.classify(
            texts, calls.models.find(""), _logits if raw else _scores, Options()
        )
        rows = list(map(answered, found))
    except InvalidInput as error:
        raise Refused(str(error), 413) from None
    return Reply(as_json(rows if is_batch else rows[0]))


def _texts(inputs: object) -> tuple[list[str], bool]:
    """With them comes whether they are a batch. In that API, a list of two strings is a pair."""
    is_batch = isinstance(inputs, list) and all(isinstance(one, list) for one in inputs)
    sequences = inputs if isinstance(inputs, list) and is_batch else [inputs]
    texts: list[Any] = [
        one[0] if isinstance(one, list) and len(one) == 1 else one for one in sequences
    ]
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise Refused(
            'inputs must be a text, or a batch such as [["a"], ["b"]]; this model reads no pairs',
            422,
        )
    try:
        "".join(texts).encode()
    except UnicodeError:
        raise Refused("a text has half a surrogate pair", 422) from None
    return texts, is_batch


def _scores(answers: Answers, raw: bool = False) -> list[Scored]:
    task, probabilities = answers.model.task, answers.decisions.probabilities
    values = (task.logits(probabilities) if raw else probabilities).tolist()
    return [
        [{"score": row[label], "label": task.labels[label]} for label in order]
        for row, order in zip(
            values, (-probabilities).argsort(axis=1, kind="stable").tolist(), strict=True
        )
    ]


_logits = partial(_scores, raw=True)


def _refuse(error: GlyphgateError) -> Reply:
    status = 424 if (usual := status_of(error)) == 500 else usual
    return Reply(
        as_json({"error": str(error), "error_type": _KINDS.get(status, "validation")}), status
    )
