"""`/v1/…`: the messages of `classifier.proto` as JSON, with its field names."""

import asyncio
from functools import partial

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from glyphgate.errors import InvalidInput
from glyphgate.server.calls import Calls, Handler
from glyphgate.server.grpc import service
from glyphgate.server.http.route import Call, Reply, Route, as_json, json_object
from glyphgate.settings import MAX_TEXTS

_INLINE_BYTES = 8192
_ROUTES = (
    ("POST", "/v1/classify", "Classify", "Classify one text"),
    (
        "POST",
        "/v1/batch-classify",
        "BatchClassify",
        "Classify several texts; a bad one fails alone",
    ),
    ("POST", "/v1/explain", "Explain", "Classify one text, and give the reasons"),
    ("POST", "/v1/feedback", "Feedback", "Tell the true labels of an earlier answer"),
    ("GET", "/v1/models", "ListModels", "List the models, with their promises"),
)


def routes(calls: Calls) -> list[Route]:
    handlers, found = service.handlers(calls), []
    for verb, path, name, summary in _ROUTES:
        method = service.DESCRIPTOR.methods_by_name[name]
        schemas = method.input_type if verb == "POST" else None, method.output_type
        handle = partial(_transcode, method, handlers[name], verb == "POST")
        found.append(
            Route(verb, path, service.DESCRIPTOR.full_name, name, handle, summary, schemas)
        )
    return found


async def _transcode(
    method: MethodDescriptor, handler: Handler, has_body: bool, call: Call
) -> Reply:
    request = message_factory.GetMessageClass(method.input_type)()
    fields = json_object(call.body) if has_body else {}
    if any(isinstance(value, list) and len(value) > MAX_TEXTS for value in fields.values()):
        raise InvalidInput(f"a list is over the limit of {MAX_TEXTS:,} entries")
    try:
        json_format.ParseDict(fields, request)
    except (json_format.ParseError, UnicodeError, SystemError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InvalidInput(f"the body is not a {method.input_type.name}: {cause}") from None
    response = await handler(request, None)
    if isinstance(response, bytes):
        response = message_factory.GetMessageClass(method.output_type).FromString(response)
    if response.ByteSize() > _INLINE_BYTES:
        return Reply(await asyncio.to_thread(_json, response))
    return Reply(_json(response))


def _json(message: Message) -> bytes:
    return as_json(
        json_format.MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
    )
