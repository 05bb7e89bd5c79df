"""What the three families of routes have in common."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import grpc
import orjson
from aiohttp import web

from glyphgate.errors import GlyphgateError, InvalidInput, Overloaded
from glyphgate.server.calls import Calls

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


class Refused(InvalidInput):
    """A fault that HTTP has a status of its own for."""

    def __init__(self, message: str, http_status: int) -> None:
        super().__init__(message)
        self.http_status = http_status


class Request(NamedTuple):
    body: bytes
    path: Mapping[str, str]
    headers: Mapping[str, str]


def as_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # an error or an id may repeat half a surrogate pair that a caller sent
        return json.dumps(value).encode()


def reply(content: object, status: int = 200) -> web.Response:
    """Bytes are taken to be JSON already."""
    body = content if isinstance(content, bytes) else as_json(content)
    return web.Response(body=body, status=status, content_type="application/json")


def json_object(body: bytes, status: int = 400) -> dict[str, Any]:
    """`status` is for a body that is JSON, but no object."""
    try:
        found = json.loads(body.decode("utf-8-sig"))
    except UnicodeError:
        raise InvalidInput("the body is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the body is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise Refused("the body must be a JSON object", status)
    return found


def status_of(error: GlyphgateError) -> int:
    return error.http_status if isinstance(error, Refused) else _STATUSES.get(error.status, 500)


def error_reply(error: GlyphgateError) -> web.Response:
    """`error` is where KServe has the message. The other two are as in the API's `Error`."""
    fields = {"error": str(error), "code": grpc.StatusCode[error.status].value[0]}
    if isinstance(error, Overloaded):
        fields["retry_after_ms"] = round(error.retry_after * 1000)
    return reply(fields, status_of(error))


class Route(NamedTuple):
    verb: str
    path: str
    service: str
    method: str
    """The service and the method name the route in metrics, traces and the check of keys."""
    handle: Callable[[Calls, Request], Awaitable[web.Response]]
    summary: str = ""
    schemas: tuple[object, object] = (None, None)
    """For the request and for the response, a message's descriptor or a JSON schema."""
    refuse: Callable[[GlyphgateError], web.Response] = error_reply
