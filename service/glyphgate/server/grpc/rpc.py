"""A call of one of our methods, from its key to its status. The one place where an error becomes a
status, and where a call is counted and traced."""

import math
import time
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from google.rpc import error_details_pb2, status_pb2

from glyphgate.batching.replies import Cancel, Reply
from glyphgate.errors import GlyphgateError, InvalidInput, Overloaded
from glyphgate.server.admission import SMALL_BYTES
from glyphgate.server.calls import Calls, Deadline, internal_error
from glyphgate.server.grpc.transport import Call, Headers
from glyphgate.server.telemetry import tracing

M = TypeVar("M", bound=Message)
Handler = Callable[[Any, Deadline, Reply], Cancel]
"""Starts on a request. Its reply is the response, the response's bytes, or an exception."""


@dataclass(frozen=True, slots=True)
class Method:
    service: str
    name: str
    request_type: type[Message]
    handler: Handler
    begin: Callable[["Rpc"], object]
    """Reads the request or the stream of them, and gives each to the handler."""
    is_observed: bool = True
    """Whether it has metrics and spans."""


class Rpc:
    __slots__ = (
        "__weakref__",
        "_calls",
        "_context",
        "_held",
        "call",
        "cancel",
        "has_ended",
        "method",
    )

    def __init__(self, call: Call, method: Method, calls: Calls) -> None:
        self.call, self.method, self._calls = call, method, calls
        self.cancel: Cancel | None = None
        """Stops the work that is under way, when the call ends before it."""
        self.has_ended, self._held = False, 0
        self._context: Context | None = None
        call.on_leave = self._left

    def begin(self) -> None:
        method = self.method
        if tracing.is_on() and method.is_observed:
            self._context = copy_context()
            self._context.run(tracing.call_began, method.service, method.name, self.call.headers)
        method.begin(self)

    def key_refusal(self) -> GlyphgateError | None:
        header = dict(self.call.headers).get("authorization", "")
        return self._calls.keys.refusal(str(header), self.method.name)

    def answer_one(self) -> None:
        self.call.receive(self.answer)

    def subscribe(self) -> None:
        """For one request with a stream of replies, which goes on until the caller leaves."""
        self.call.receive(partial(self.answer, reply=lambda one: self.call.send(serialize(one))))

    def answer(self, raw: bytes | None, reply: Reply | None = None) -> None:
        """Takes a call's one request."""
        self.cancel = None
        if raw is None:  # mostly the caller has left, or gRPC has refused the message for its size
            self.call.finish(InvalidInput.status, None, "the call has no request")
            self._left()
        else:
            try:
                if len(raw) > SMALL_BYTES:
                    self._held = self._calls.admission.take(len(raw))
                self.cancel = self.handle(raw, reply or self.end)
            except Exception as error:
                # Its traceback would keep the request for as long as anything keeps the error.
                self.end(error.with_traceback(None) if isinstance(error, GlyphgateError) else error)

    def handle(self, raw: bytes, reply: Reply) -> Cancel:
        method = self.method
        request = parse(method.request_type, raw)
        if self._context is None:
            return method.handler(request, self.call.deadline, reply)
        return self._context.run(method.handler, request, self.call.deadline, reply)

    def end(self, result: bytes | Message | Exception) -> None:
        if self.has_ended:
            return
        if isinstance(result, Exception):
            is_ours = isinstance(result, GlyphgateError)
            error: Any = result if is_ours else internal_error(self.method.name, result)
            self._ended(error.status)
            self.call.finish(error.status, None, str(error), _trailers(error))
        else:
            self._ended("OK")
            self.call.finish("OK", serialize(result))

    def end_stream(self) -> None:
        """A stream that its caller has left looks at first like one that was closed."""
        self.has_ended = True
        self.call.finish("OK", on_done=lambda sent: self._ended("OK") if sent else self._left())

    def _left(self) -> None:
        # The caller's own timer ends the call a moment before the deadline is reached here.
        is_late = self.call.deadline is not None and self.call.deadline - time.monotonic() < 0.01
        self._ended("DEADLINE_EXCEEDED" if is_late else "CANCELLED")

    def _ended(self, code: str) -> None:
        cancel, self.cancel, self.has_ended = self.cancel, None, True
        call, method, now = self.call, self.method, time.monotonic()
        if code != "OK":
            if cancel:
                cancel()
        elif call.deadline is not None and call.deadline < now:  # too soon to have been watched
            code = "DEADLINE_EXCEEDED"
        if self._held:
            self._calls.admission.release(self._held)
        if method.is_observed or code == "UNAUTHENTICATED":
            self._calls.counts.call_ended(method.name, code, now - call.began)
        if self._context is not None:
            self._context.run(tracing.call_ended, code)


def parse(kind: type[M], raw: bytes) -> M:
    try:
        return kind.FromString(raw)
    except DecodeError:
        pass
    raise InvalidInput(
        f"the request is not a valid {kind.DESCRIPTOR.name}; its texts must be UTF-8"
    )


def serialize(response: Message | bytes) -> bytes:
    return response if isinstance(response, bytes) else response.SerializeToString()


def retry_after_ms(error: GlyphgateError) -> int:
    return math.ceil(error.retry_after * 1000) if isinstance(error, Overloaded) else 0


def _trailers(error: GlyphgateError) -> Headers:
    if not (wait := retry_after_ms(error)):
        return ()
    hint = error_details_pb2.RetryInfo()
    hint.retry_delay.FromMilliseconds(wait)
    status = status_pb2.Status(code=grpc.StatusCode[error.status].value[0], message=str(error))
    status.details.add().Pack(hint)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("grpc-retry-pushback-ms", str(wait)),
    )
