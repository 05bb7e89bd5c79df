"""`/predict`, as text-embeddings-inference has it. It answers with the server's first model."""

from functools import partial
from typing import Any

from pydantic import BaseModel, Field, StrictBool, ValidationError

from glyphgate.batching.group import Options
from glyphgate.errors import GlyphgateError, InvalidInput, describe_invalid
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import answered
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
_SCORE = {"label": {"type": "string"}, "score": {"type": "number"}}
_SCORES = {"type": "array", "items": {"type": "object", "properties": _SCORE}}
_RESPONSE = {"anyOf": [_SCORES, {"type": "array", "items": _SCORES}]}
_ERROR_TYPES = {429: "overloaded", 503: "unhealthy", 424: "backend"}
_INPUTS = 'inputs must be a text, or a batch such as [["a"], ["b"]]; this model reads no pairs'


class _Body(BaseModel):
    """In that API a list of two strings is a pair, so each text of a batch is in its own list."""

    inputs: str | tuple[str] | list[tuple[str]] = Field(min_length=1)
    raw_scores: StrictBool = False


def routes(calls: Calls) -> list[Route]:
    summary = "The scores of each label, the highest first, as text-embeddings-inference gives them"
    handle, schemas = partial(_predict, calls), (_Body.model_json_schema(), _RESPONSE)
    return [Route("POST", "/predict", _SERVICE, "Predict", handle, summary, schemas, _refuse)]


async def _predict(calls: Calls, request: Request) -> Reply:
    try:
        body = _Body.model_validate(json_object(request.body))
        is_batch = isinstance(body.inputs, list)
        texts = ["".join(one) for one in (body.inputs if is_batch else [body.inputs])]
        "".join(texts).encode()
    except ValidationError as error:
        is_inputs = error.errors()[0]["loc"][0] == "inputs"
        raise Refused(_INPUTS if is_inputs else describe_invalid(error), 422) from None
    except UnicodeError:
        raise Refused("a text has half a surrogate pair", 422) from None
    try:
        render = _logits if body.raw_scores else _scores
        found = await calls.classify(texts, calls.models.find(""), render, Options())
        rows = list(map(answered, found))
    except InvalidInput as error:
        raise Refused(str(error), 413) from None
    return Reply(as_json(rows if is_batch else rows[0]))


def _scores(answers: Answers, raw: bool = False) -> list[list[dict[str, Any]]]:
    task, probabilities = answers.model.task, answers.decisions.probabilities
    values = (task.logits(probabilities) if raw else probabilities).tolist()
    orders = (-probabilities).argsort(axis=1, kind="stable").tolist()
    return [
        [{"score": row[label], "label": task.labels[label]} for label in order]
        for row, order in zip(values, orders, strict=True)
    ]


_logits = partial(_scores, raw=True)


def _refuse(error: GlyphgateError) -> Reply:
    status = 424 if (usual := status_of(error)) == 500 else usual
    fields = {"error": str(error), "error_type": _ERROR_TYPES.get(status, "validation")}
    return Reply(as_json(fields), status)
