"""The routes of Hugging Face's text-embeddings-inference. They use the server's first model."""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from aiohttp import web
from pydantic import BaseModel, Field, StrictBool, ValidationError

from glyphgate import __version__
from glyphgate.batching.group import Options
from glyphgate.bundle.task import Scores, Task, logistic
from glyphgate.errors import GlyphgateError, InvalidInput, Unavailable, describe_invalid
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import answered
from glyphgate.server.calls import Calls, renderer
from glyphgate.server.http.route import Refused, Request, Route, json_object, reply, status_of
from glyphgate.settings import MAX_CHARACTERS, MAX_TEXTS

_SERVICE = "tei.v1.Predict"
_SCORE = {"label": {"type": "string"}, "score": {"type": "number"}}
_SCORES = {"type": "array", "items": {"type": "object", "properties": _SCORE}}
_RESPONSE = {"anyOf": [_SCORES, {"type": "array", "items": _SCORES}]}
_ERROR_TYPES = {429: "overloaded", 503: "unhealthy", 424: "backend"}
_INPUTS = 'inputs must be a text, or a batch such as [["a"], ["b"]]; this model reads no pairs'

Function = Literal["softmax", "sigmoid", "none"] | None
Scored = list[dict[str, Any]]
Body = TypeVar("Body", bound=BaseModel)


class _Body(BaseModel):
    """A list of two strings would be a pair, so each text of a batch is in a list of its own."""

    inputs: str | tuple[str] | list[tuple[str]]
    raw_scores: StrictBool = False
    truncate: StrictBool | None = Field(default=None, description="Ignored: nothing is truncated.")
    truncation_direction: Literal["left", "right", "Left", "Right"] = "right"


class _Parameters(BaseModel):
    top_k: int | None = Field(default=None, ge=1, strict=True)
    function_to_apply: Function = None


class _HubBody(BaseModel):
    """What `InferenceClient` sends. It expects a list for each text, even if there is only one."""

    inputs: str | list[str]
    parameters: _Parameters | None


class _Empty(InvalidInput):
    pass


def routes() -> Iterator[Route]:
    body, anything = _Body.model_json_schema(), {"type": "object"}
    table: list[tuple[str, str, str, Any, str, tuple[object, object]]] = [
        ("POST", "/predict", "Predict", _predict, "Each label's score", (body, _RESPONSE)),
        ("POST", "/", "Predict", _root, "The same, for InferenceClient too", (anything, _RESPONSE)),
        ("GET", "/health", "Health", _health, "Whether the server is ready", ({}, {})),
        ("GET", "/info", "Info", _info, "The model and limits", ({}, anything)),
    ]
    for verb, path, method, handle, summary, schemas in table:
        yield Route(verb, path, _SERVICE, method, handle, summary, schemas, _refuse)


async def _predict(calls: Calls, request: Request) -> web.Response:
    return await _answer(calls, json_object(request.body, 422))


async def _root(calls: Calls, request: Request) -> web.Response:
    if "parameters" not in (fields := json_object(request.body, 422)):
        return await _answer(calls, fields)
    body = _checked(_HubBody, fields)
    texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    parameters = body.parameters or _Parameters()
    rows = await _classify(calls, texts, parameters.function_to_apply)
    return reply([row[: parameters.top_k] for row in rows])


async def _answer(calls: Calls, fields: dict[str, Any]) -> web.Response:
    body = _checked(_Body, fields)
    batch = body.inputs if isinstance(body.inputs, list) else [body.inputs]
    texts = [one if isinstance(one, str) else one[0] for one in batch]
    rows = await _classify(calls, texts, "none" if body.raw_scores else None)
    return reply(rows if batch is body.inputs else rows[0])


def _checked(kind: type[Body], fields: dict[str, Any]) -> Body:
    inputs = fields.get("inputs")
    if isinstance(inputs, list) and len(inputs) > MAX_TEXTS:
        raise Refused(f"the batch has {len(inputs):,} texts, over the limit of {MAX_TEXTS:,}", 413)
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        is_inputs = kind is _Body and error.errors()[0]["loc"][0] == "inputs"
        raise Refused(_INPUTS if is_inputs else describe_invalid(error), 422) from None


async def _classify(calls: Calls, texts: list[str], function: Function) -> list[Scored]:
    if not texts:
        raise _Empty("inputs is an empty batch")
    try:
        "".join(texts).encode()
    except UnicodeError:
        raise Refused("a text has half a surrogate pair", 422) from None
    model = calls.models.find("")
    found = await calls.classify(texts, model, renderer(_scores, function), Options())
    for text, row in zip(texts, found, strict=True):
        if isinstance(row, InvalidInput):
            raise Refused(str(row), 413) if len(text) > MAX_CHARACTERS else _Empty(str(row))
    return list(map(answered, found))


def _scores(answers: Answers, function: Function) -> list[Scored]:
    task, probabilities = answers.model.task, answers.decisions.final
    values = _apply(function, task, probabilities) if function else probabilities
    orders = (-probabilities).argsort(axis=1, kind="stable").tolist()
    return [
        [{"score": row[label], "label": task.labels[label]} for label in order]
        for row, order in zip(values.tolist(), orders, strict=True)
    ]


def _apply(function: Function, task: Task, probabilities: Scores) -> Scores:
    """The graphs give probabilities. A softmax has lost the mean of its logits, so that is 0."""
    logits = task.logits(probabilities)
    if not task.multi_label:
        logits -= logits.mean(axis=1, keepdims=True)
    if function == "softmax":
        return Task(task.labels).activate(logits)
    return logistic(logits) if function == "sigmoid" else logits


async def _health(calls: Calls, _: Request) -> web.Response:
    if not calls.ready:
        raise Unavailable("the server is not ready")
    return web.Response(content_type="text/plain")


async def _info(calls: Calls, _: Request) -> web.Response:
    model, settings = calls.models.find("").model, calls.settings
    ids = {label: position for position, label in enumerate(model.labels)}
    names = {str(position): label for label, position in ids.items()}
    fields = {
        "model_id": model.name,
        "served_model_name": model.name,
        "model_sha": model.bundle.version,
        "model_dtype": "float16" if model.runner.device == "cuda" else "int8",
        "model_type": {"classifier": {"id2label": names, "label2id": ids}},
        "max_concurrent_requests": settings.queue_tokens // 2,  # the shortest text has two tokens
        "max_input_length": MAX_CHARACTERS,
        "max_batch_tokens": settings.batch_size * settings.tokens_per_slot,
        "max_batch_requests": settings.max_batch_size,
        "max_client_batch_size": MAX_TEXTS,
        "auto_truncate": False,
        "tokenization_workers": settings.workers,
        "version": __version__,
        "sha": None,
        "docker_label": None,
    }
    return reply(fields)


def _refuse(error: GlyphgateError) -> web.Response:
    status = 424 if (usual := status_of(error)) == 500 else usual
    kind = "empty" if isinstance(error, _Empty) else _ERROR_TYPES.get(status, "validation")
    return reply({"error": str(error), "error_type": kind}, status)
