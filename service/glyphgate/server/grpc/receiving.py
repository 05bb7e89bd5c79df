"""Bounds how many batches gRPC receives at once.

gRPC tells a message's size only when it holds all of it, which is too late for `Admission`. Until
a message is read, flow control keeps all but its start with the caller.
"""

import asyncio
from typing import Any

from glyphgate.server.admission import too_many_large_calls
from glyphgate.server.calls import Context

SLOTS, SHORT_SLOTS = 16, 16
SHORT_SECONDS = 0.25


class Receiver:
    """A message in a slot may take any time. When slow ones fill the slots, the rest take turns in
    the short slots, where they must arrive quickly or are refused."""

    def __init__(self) -> None:
        self._slots, self._short_slots = asyncio.Semaphore(SLOTS), asyncio.Semaphore(SHORT_SLOTS)

    async def read(self, context: Context) -> Any:
        reading: asyncio.Task[Any] | None = None
        if self._slots.locked():
            async with self._short_slots:
                reading = asyncio.create_task(context.read())
                await asyncio.wait([reading], timeout=SHORT_SECONDS)
            if reading.done():
                return reading.result()
            if self._slots.locked():
                raise too_many_large_calls()
        async with self._slots:
            return await (reading or context.read())
