"""A call's results come through a callback, since a task for each short call would add much to its
cost. These two functions lead from callbacks to coroutines and back."""

import asyncio
from collections.abc import Callable, Coroutine
from copy import copy
from typing import Any

from glyphgate.errors import GlyphgateError

Reply = Callable[[Any], object]
"""Gets a call's result, or the exception that fails it: once, and never before `submit` returns."""
Cancel = Callable[[], object]
"""Says that the caller has left. The work stops where it can, and no reply comes."""

_tasks: set[asyncio.Task[Any]] = set()


async def replied(submit: Callable[[Reply], Cancel]) -> list[Any]:
    """Submits a call, and gives its results or raises its error."""
    future: asyncio.Future[list[Any] | Exception] = asyncio.get_running_loop().create_future()
    cancel = submit(lambda result: None if future.done() else future.set_result(result))
    try:
        result = await future
    except asyncio.CancelledError:
        cancel()
        raise
    if isinstance(result, Exception):
        # Many calls may share the error. And its traceback would lead back to it through this
        # frame, a cycle that keeps a refused request in memory.
        raise copy(result) if isinstance(result, GlyphgateError) else result
    return result


def reply_with(coroutine: Coroutine[Any, Any, Any], reply: Reply) -> Cancel:
    """Runs a coroutine as a call."""

    is_wanted = True

    def done(task: asyncio.Task[Any]) -> None:
        _tasks.discard(task)
        if not task.cancelled():
            result = task.exception() or task.result()
            if isinstance(result, GlyphgateError):  # the frames that raised it may hold it
                result.__traceback__ = None
            if is_wanted:
                reply(result)

    def cancel() -> None:
        nonlocal is_wanted
        is_wanted = False
        task.cancel()

    _tasks.add(task := asyncio.create_task(coroutine))
    task.add_done_callback(done)
    return cancel
