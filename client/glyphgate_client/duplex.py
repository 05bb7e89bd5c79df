"""Writes to an asyncio stream while it is read, and keeps the status that it really ended with.

When a write fails because the call has ended, grpc.aio sets the status to INTERNAL, before or
after the true one arrives (https://github.com/grpc/grpc/issues/36066). So the writer is a task of
ours, which the call's end cancels, and the reader waits for that stand-in to be replaced.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import suppress
from typing import Any

import grpc

_STAND_IN = "Internal error from Core"
# The true status follows the last response at once, unless gRPC itself failed and has none.
_PAUSES_S = (0.001, 0.01, 0.1, 1.0)


class Duplex:
    def __init__(self, call: Any, requests: Iterable[Any] | AsyncIterable[Any]) -> None:
        self._call = call
        self._responses: AsyncIterator[Any] = aiter(call)
        self._writer = asyncio.create_task(self._write(requests))
        call.add_done_callback(lambda _: self._writer.cancel())

    def __aiter__(self) -> "Duplex":
        return self

    async def __anext__(self) -> Any:
        with suppress(grpc.RpcError):
            return await anext(self._responses)
        for pause in _PAUSES_S:
            if await self._call.details() == _STAND_IN:
                await asyncio.sleep(pause)
        await self._call.read()  # raises the status, unless it is OK
        raise StopAsyncIteration

    async def _write(self, requests: Iterable[Any] | AsyncIterable[Any]) -> None:
        try:
            if isinstance(requests, AsyncIterable):
                async for request in requests:
                    await self._call.write(request)
            else:
                for request in requests:
                    await self._call.write(request)
            await self._call.done_writing()
        except (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
            pass  # the call has ended, and the reader reports why
        except asyncio.CancelledError:
            self._call.cancel()  # the reader must not wait for ever, if the source was cancelled
            raise
