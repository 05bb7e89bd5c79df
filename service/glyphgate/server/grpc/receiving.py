"""Bounds how many batches gRPC receives at once.

gRPC tells a message's size only when it holds all of it, which is too late for `Admission`. Until
a message is read, flow control keeps all but its start with the caller.
"""

import asyncio
from typing import Any

from glyphgate.server.admission import too_many_large_calls
from glyphgate.server.calls import Context

SLOTS, SLOW_SLOTS = 16, 16
SLOT_SECONDS = 0.25


class Receiver:
    """Messages take turns in the slots. A slow one moves aside, so that short ones can pass."""

    def __init__(self) -> None:
        self._slots, self._slow_slots = asyncio.Semaphore(SLOTS), asyncio.Semaphore(SLOW_SLOTS)

    async def read(self, context: Context) -> Any:
        async with self._slots:
            reading = asyncio.create_task(context.read())
            await asyncio.wait([reading], timeout=SLOT_SECONDS)
        if reading.done():
            return reading.result()
        if self._slow_slots.locked():
            raise too_many_large_calls()
        async with self._slow_slots:
            return await reading
