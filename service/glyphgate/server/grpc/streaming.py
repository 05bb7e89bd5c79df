"""Answers a stream's messages side by side, and no faster than the caller reads."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import grpc

from glyphgate.server.calls import Context

# Past either, the stream is not read until an answer has been written.
MESSAGES_IN_FLIGHT, BYTES_IN_FLIGHT = 128, 100_000


async def answer_stream(
    context: Context, answer: Callable[[bytes], Coroutine[Any, Any, object]]
) -> None:
    finished: asyncio.Queue[asyncio.Task[Any]] = asyncio.Queue()
    sizes: dict[asyncio.Task[Any], int] = {}
    reading: asyncio.Task[Any] | None = None
    is_open = True

    def start(coroutine: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        task = asyncio.create_task(coroutine)
        task.add_done_callback(finished.put_nowait)
        return task

    try:
        while is_open or sizes:
            has_room = len(sizes) < MESSAGES_IN_FLIGHT and sum(sizes.values()) < BYTES_IN_FLIGHT
            if is_open and has_room and not reading:
                reading = start(context.read())
            task = await finished.get()
            if task is not reading:
                await context.write(task.result())
                del sizes[task]
                continue
            reading, raw = None, task.result()
            is_open = raw is not grpc.aio.EOF
            if is_open:
                sizes[start(answer(raw))] = len(raw)
    finally:
        for task in [*sizes, *([reading] if reading else [])]:
            task.cancel()
