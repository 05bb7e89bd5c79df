"""`/v1/…`: the messages of `classifier.proto` as JSON, with its field names."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from aiohttp import web
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import MethodDescriptor

from glyphgate.errors import InvalidInput
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import answered
from glyphgate.server.calls import Calls, Deadline
from glyphgate.server.grpc import service
from glyphgate.server.grpc.messages import error_message
from glyphgate.server.http.route import Request, Route, as_json, json_object, reply
from glyphgate.server.json_answers import json_answers
from glyphgate.settings import MAX_TEXTS

_ROUTES = (
    ("POST", "/v1/classify", "Classify", "Classify one text"),
    ("POST", "/v1/batch-classify", "BatchClassify", "Classify texts; a bad one fails alone"),
    ("POST", "/v1/explain", "Explain", "Classify one text, and give the reasons"),
    ("POST", "/v1/feedback", "Feedback", "Tell the true labels of an earlier answer"),
    ("POST", "/v1/reopen", "Reopen", "Undo the tightening of a model's gate"),
    ("GET", "/v1/models", "ListModels", "List the models, with their promises"),
)


class _JsonService:
    """It writes predictions as JSON straight from their columns, with no message in between."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def Classify(self, request: Any, deadline: Deadline) -> bytes:
        texts = self._calls.with_ids([request.text], [request.id] if request.id else ())
        [result] = await self._calls.answer(request, texts, _predictions, deadline)
        return answered(result)

    async def BatchClassify(self, request: Any, deadline: Deadline) -> bytes:
        texts = self._calls.with_ids(request.texts[:], request.ids)
        results = (
            one if isinstance(one, bytes) else as_json({"error": _fields(error_message(one))})
            for one in await self._calls.answer(request, texts, _predictions, deadline)
        )
        return b'{"results":[%b]}' % b",".join(results)


def routes() -> Iterator[Route]:
    for verb, path, name, summary in _ROUTES:
        method = service.DESCRIPTOR.methods_by_name[name]
        handle, schemas = partial(_answer, method), (method.input_type, method.output_type)
        yield Route(verb, path, service.DESCRIPTOR.full_name, name, handle, summary, schemas)


async def _answer(method: MethodDescriptor, calls: Calls, request: Request) -> web.Response:
    kind = method.input_type
    fields = json_object(request.body) if kind.fields else {}
    if any(isinstance(value, list) and len(value) > MAX_TEXTS for value in fields.values()):
        raise InvalidInput(f"a list is over the limit of {MAX_TEXTS:,} entries")
    try:
        message = json_format.ParseDict(fields, message_factory.GetMessageClass(kind)())
    except (json_format.ParseError, UnicodeError, SystemError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InvalidInput(f"the body is not a {kind.name}: {cause}") from None
    servicer = _JsonService if hasattr(_JsonService, method.name) else service.ClassifierService
    found = await getattr(servicer(calls), method.name)(message, None)
    return reply(found if isinstance(found, bytes) else _fields(found))


def _predictions(answers: Answers, top_scores: int) -> list[bytes]:
    return [as_json({"prediction": one}) for one in json_answers(answers, top_scores)]


def _fields(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
