"""Turns coroutines into gRPC methods. The one place where an error becomes a status."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.rpc import error_details_pb2, status_pb2

from glyphgate.errors import GlyphgateError, InvalidInput, Overloaded
from glyphgate.server.admission import SMALL_BYTES
from glyphgate.server.calls import Calls, Context, Deadline, internal_error
from glyphgate.server.grpc.receiving import Receiver
from glyphgate.server.telemetry import tracing

M = TypeVar("M", bound=Message)
_BATCH_METHODS = ("BatchClassify", "ModelInfer")


def add_service(
    server: grpc.aio.Server, service: ServiceDescriptor, servicer: object, calls: Calls
) -> None:
    """The servicer has a coroutine for each method, which takes the request and its deadline and
    returns the response or its bytes. A stream's gets the context as its request."""
    methods = {
        one.name: _method(one, getattr(servicer, one.name), calls) for one in service.methods
    }
    handler = grpc.method_handlers_generic_handler(service.full_name, methods)
    server.add_generic_rpc_handlers([handler])


def parse(kind: type[M], raw: bytes) -> M:
    """Left to gRPC, a request that does not parse would end as UNKNOWN."""
    try:
        return kind.FromString(raw)
    except DecodeError:
        raise InvalidInput(
            f"the request is not a valid {kind.DESCRIPTOR.name}; its texts must be UTF-8"
        ) from None


def retry_after_ms(error: GlyphgateError) -> int:
    return math.ceil(error.retry_after * 1000) if isinstance(error, Overloaded) else 0


def _method(method: MethodDescriptor, handler: Callable[..., Awaitable[Any]], calls: Calls) -> Any:
    service, name = method.containing_service.full_name, method.name
    is_stream, receiver = method.client_streaming, Receiver() if name in _BATCH_METHODS else None
    request_type = message_factory.GetMessageClass(method.input_type)
    calls.counts.expect_method(name)

    async def run(raw: Any, context: Context) -> Any:
        began, code, held = time.perf_counter(), "OK", 0
        tracing.call_began(service, name, context.invocation_metadata)
        try:
            if is_stream:
                return await handler(context, _deadline(context))
            if receiver and (raw := await receiver.read(context)) is grpc.aio.EOF:
                raise asyncio.CancelledError  # the caller left, or gRPC has refused the message
            if len(raw) > SMALL_BYTES:
                held = calls.admission.take(len(raw))
            return await handler(parse(request_type, raw), _deadline(context))
        except asyncio.CancelledError:
            code = _why_left(context)
            raise
        except GlyphgateError as error:
            code, status = error.status, _status(error)
        except Exception as error:
            # A write to a stream that the caller left fails before the call counts as cancelled.
            if isinstance(error, grpc.aio.InternalError) or context.cancelled() or context.done():
                code = _why_left(context)
                return None
            code, status = GlyphgateError.status, _status(internal_error(name))
        finally:
            if held:
                calls.admission.release(held)
            calls.counts.call_ended(name, code, time.perf_counter() - began)
            tracing.call_ended(code)
        # What `abort` raises keeps this frame, and any error being handled, until a full garbage
        # collection. Neither may hold the request, or a flood of refused calls would fill memory.
        del raw
        return await context.abort(*status)

    if is_stream:
        return grpc.stream_stream_rpc_method_handler(run, response_serializer=_serialize)
    if receiver:  # as a stream of requests, it is called before gRPC reads the one message
        return grpc.stream_unary_rpc_method_handler(run, response_serializer=_serialize)
    return grpc.unary_unary_rpc_method_handler(run, response_serializer=_serialize)


def _serialize(response: Message | bytes) -> bytes:
    return response if isinstance(response, bytes) else response.SerializeToString()


def _deadline(context: Context) -> Deadline:
    remaining = context.time_remaining()
    return None if remaining is None else time.monotonic() + remaining


def _why_left(context: Context) -> str:
    """The caller's own timer ends the call a moment before the deadline is reached here."""
    remaining = context.time_remaining()
    return "DEADLINE_EXCEEDED" if remaining is not None and remaining < 0.01 else "CANCELLED"


def _status(error: GlyphgateError) -> tuple[grpc.StatusCode, str, Any]:
    code, trailers = grpc.StatusCode[error.status], []
    if wait := retry_after_ms(error):
        hint = error_details_pb2.RetryInfo()
        hint.retry_delay.FromMilliseconds(wait)
        status = status_pb2.Status(code=code.value[0], message=str(error))
        status.details.add().Pack(hint)
        trailers = [
            ("grpc-status-details-bin", status.SerializeToString()),
            ("grpc-retry-pushback-ms", str(wait)),
        ]
    return code, str(error), tuple(trailers)
