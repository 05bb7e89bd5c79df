"""`/v1/…`: the messages of `classifier.proto` as JSON, with its field names."""

from functools import lru_cache, partial
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor

from glyphgate.batching.group import Options
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.pipeline.model import Render, answered
from glyphgate.server.calls import Calls, Handler
from glyphgate.server.grpc import service
from glyphgate.server.grpc.messages import error_message
from glyphgate.server.http.route import Reply, Request, Route, as_json, json_object
from glyphgate.server.json_answers import json_answers
from glyphgate.settings import MAX_TEXTS

_ROUTES = (
    ("POST", "/v1/classify", "Classify", "Classify one text"),
    ("POST", "/v1/batch-classify", "BatchClassify", "Classify texts; a bad one fails alone"),
    ("POST", "/v1/explain", "Explain", "Classify one text, and give the reasons"),
    ("POST", "/v1/feedback", "Feedback", "Tell the true labels of an earlier answer"),
    ("GET", "/v1/models", "ListModels", "List the models, with their promises"),
)


def routes(calls: Calls) -> list[Route]:
    handlers = {name: partial(_call_rpc, rpc) for name, rpc in service.handlers(calls).items()}
    handlers |= {"Classify": partial(_classify, calls), "BatchClassify": partial(_batch, calls)}
    found = []
    for verb, path, name, summary in _ROUTES:
        method = service.DESCRIPTOR.methods_by_name[name]
        handle = partial(_answer, handlers[name], method.input_type, verb == "POST")
        schemas = method.input_type, method.output_type
        found.append(
            Route(verb, path, service.DESCRIPTOR.full_name, name, handle, summary, schemas)
        )
    return found


async def _answer(handler: Any, kind: Descriptor, has_body: bool, request: Request) -> Reply:
    fields = json_object(request.body) if has_body else {}
    if any(isinstance(value, list) and len(value) > MAX_TEXTS for value in fields.values()):
        raise InvalidInput(f"a list is over the limit of {MAX_TEXTS:,} entries")
    try:
        message = json_format.ParseDict(fields, message_factory.GetMessageClass(kind)())
    except (json_format.ParseError, UnicodeError, SystemError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InvalidInput(f"the body is not a {kind.name}: {cause}") from None
    return Reply(await handler(message))


async def _call_rpc(handler: Handler, request: Any) -> bytes:
    return as_json(_fields(await handler(request, None)))


async def _classify(calls: Calls, request: Any) -> bytes:
    [result] = await _results(calls, [request.text], request)
    return answered(result)


async def _batch(calls: Calls, request: Any) -> bytes:
    results = (
        result if isinstance(result, bytes) else as_json({"error": _fields(error_message(result))})
        for result in await _results(calls, request.texts[:], request)
    )
    return b'{"results":[%b]}' % b",".join(results)


async def _results(calls: Calls, texts: list[str], request: Any) -> list[bytes | GlyphgateError]:
    options = Options(request.aggregation, skip_expert=request.skip_expert)
    model = calls.models.find(request.model)
    return await calls.classify(texts, model, _renderer(request.top_scores), options)


@lru_cache(64)
def _renderer(top_scores: int) -> Render[bytes]:
    """One object for each number, so that calls which ask for the same share a batch."""
    return lambda batch: [as_json({"prediction": one}) for one in json_answers(batch, top_scores)]


def _fields(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
