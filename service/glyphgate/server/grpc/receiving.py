"""Bounds how many batches gRPC receives at once.

gRPC tells a message's size only when it holds all of it, which is too late for `Admission`. Until
a message is read, flow control keeps all but its start with the caller.
"""

import asyncio

from glyphgate.batching.replies import reply_with
from glyphgate.server.admission import too_many_large_calls
from glyphgate.server.grpc.rpc import Rpc

SLOTS, SHORT_SLOTS = 16, 16
SHORT_SECONDS = 0.25


class Receiver:
    """A message in a slot may take any time. When slow ones fill the slots, the rest take turns in
    the short slots, where they must arrive quickly or are refused."""

    def __init__(self) -> None:
        self._slots, self._short_slots = asyncio.Semaphore(SLOTS), asyncio.Semaphore(SHORT_SLOTS)

    def begin(self, rpc: Rpc) -> None:
        rpc.cancel = reply_with(self._read(rpc), lambda error: rpc.end(error) if error else None)

    async def _read(self, rpc: Rpc) -> None:
        arrival = None
        if self._slots.locked():
            async with self._short_slots:
                await asyncio.wait([arrival := _answer_on_arrival(rpc)], timeout=SHORT_SECONDS)
            if arrival.done():
                return
            if self._slots.locked():
                raise too_many_large_calls()
        async with self._slots:
            await (arrival or _answer_on_arrival(rpc))


def _answer_on_arrival(rpc: Rpc) -> "asyncio.Future[None]":
    """The future does not hold the message, so one that is refused is freed at once."""
    arrival: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def answer(raw: bytes | None) -> None:
        arrival.set_result(None)
        rpc.answer(raw)

    rpc.call.receive(answer)
    return arrival
