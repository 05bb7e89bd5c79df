"""Checks the API key of each gRPC call, and ends the open streams of a key that is revoked."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from glyphgate.server.calls import Calls, Context


class KeyCheck(grpc.aio.ServerInterceptor):
    """An interceptor, so that a service added later needs a key too."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._streams: dict[Any, tuple[str, str]] = {}
        """The `authorization` header and the method of each open stream, by its task."""

    def end_revoked_streams(self) -> None:
        for task, call in self._streams.items():
            if self._calls.keys.refusal(*call):
                task.cancel()

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        if (handler := await continuation(handler_call_details)) is None:
            return None
        method = handler_call_details.method.rpartition("/")[2]
        header = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if not (error := self._calls.keys.refusal(header, method)):
            return self._revocable(handler, header, method) if handler.stream_stream else handler

        async def refuse(_: object, context: Context) -> None:
            self._calls.counts.call_ended(method, error.status, 0.0)
            await context.abort(grpc.StatusCode[error.status], str(error))

        # As a stream it fits every kind of method, and reads no request.
        return grpc.stream_stream_rpc_method_handler(refuse)

    def _revocable(self, handler: Any, header: str, method: str) -> Any:
        async def stream(requests: object, context: Context) -> None:
            self._streams[task := asyncio.current_task()] = header, method
            try:
                if inspect.isasyncgen(running := handler.stream_stream(requests, context)):
                    async for response in running:
                        await context.write(response)
                else:
                    await running
            except asyncio.CancelledError:
                if error := self._calls.keys.refusal(header, method):
                    await context.abort(grpc.StatusCode[error.status], str(error))
                raise
            finally:
                del self._streams[task]

        return grpc.stream_stream_rpc_method_handler(
            stream, handler.request_deserializer, handler.response_serializer
        )
