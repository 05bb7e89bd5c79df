"""Bounds how many batches gRPC receives at once.

gRPC tells a message's size only when it holds all of it, which is too late for `Admission`. Until
a message is read, flow control keeps all but its start with the caller.
"""

import asyncio

from glyphgate.batching.replies import reply_with
from glyphgate.server.admission import too_many_large_calls
from glyphgate.server.grpc.rpc import Rpc
from glyphgate.server.grpc.transport import Call

SLOTS, SHORT_SLOTS = 16, 16
SHORT_SECONDS = 0.25


class Receiver:
    """A message in a slot may take any time. When slow ones fill the slots, the rest take turns in
    the short slots, where they must arrive quickly or are refused."""

    def __init__(self) -> None:
        self._slots, self._short_slots = asyncio.Semaphore(SLOTS), asyncio.Semaphore(SHORT_SLOTS)

    def begin(self, rpc: Rpc) -> None:
        rpc.cancel = reply_with(self._read(rpc.call), rpc.answer)

    async def _read(self, call: Call) -> bytes | None:
        reading = None
        if self._slots.locked():
            async with self._short_slots:
                await asyncio.wait([reading := _next_message(call)], timeout=SHORT_SECONDS)
            if reading.done():
                return reading.result()
            if self._slots.locked():
                raise too_many_large_calls()
        async with self._slots:
            return await (reading or _next_message(call))


def _next_message(call: Call) -> "asyncio.Future[bytes | None]":
    message: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
    call.receive(message.set_result)
    return message
