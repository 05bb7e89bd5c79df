"""Joins calls: on an idle server it waits for none, and under load for those that follow."""

import asyncio
import sys
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from glyphgate.batching.crowd import HOLD_SECONDS, Crowd
from glyphgate.batching.group import Group
from glyphgate.batching.offload import INLINE_SIZE
from glyphgate.engine.runner import size_class
from glyphgate.engine.scheduler import RESERVE

if sys.platform == "linux":
    import resource

GROUP_SIZES = INLINE_SIZE, 16_384
"""The characters in a group of short calls, and of medium ones. A long call goes alone."""
TICK_SECONDS, MOST_TICKS, BUSY_SHARE = 0.001, 10, 0.5
"""Under load a group stays open for as long as the event loop works for this share of each tick."""
LEAST_TIME_TO_HOLD = 10 * HOLD_SECONDS
"""A call with less time left than this ends a hold."""

K = TypeVar("K", bound=Hashable)
Start = Callable[[Group, K], "asyncio.Task[None]"]


class Joiner(Generic[K]):
    """Calls of one size class that have the same key share a group."""

    def __init__(self, queue_tokens: int) -> None:
        # A group is let in or refused whole, so it must fit the room that its class always has.
        self._most = [min(size, int(queue_tokens * RESERVE)) for size in GROUP_SIZES]
        self.crowd = Crowd()
        self._open: dict[tuple[K, int], Group] = {}
        self._running: dict[asyncio.Task[None], int] = {}
        self._timer: asyncio.Handle | None = None
        self._is_held = False

    def group_for(self, key: K, size: int, deadline: float | None, start: Start[K]) -> Group:
        """Only the timer keeps `start`: a lasting cycle would keep a replaced model loaded."""
        place = key, (kind := size_class(size))
        if (group := self._open.get(place)) and group.size + size > self._most[kind]:
            self._close(self._open.pop(place), key, start)
        if not self._timer or self._is_held:
            self._set_timer(deadline, start)
        return self._open.get(place) or self._open.setdefault(place, Group(kind))

    def _set_timer(self, deadline: float | None, start: Start[K]) -> None:
        loop, now = asyncio.get_running_loop(), time.monotonic()
        has_time = deadline is None or deadline - now > LEAST_TIME_TO_HOLD
        if self._timer:
            if has_time:
                return
            self._timer.cancel()
        self._is_held = has_time and self.crowd.holds(now)
        if self._is_held:
            self._timer = loop.call_later(HOLD_SECONDS, self._flush, start)
        elif self.crowd.is_present:
            self._linger(MOST_TICKS, start)
        else:  # only the calls that have already arrived join it
            self._timer = loop.call_soon(self._flush, start)

    def _linger(self, ticks: int, start: Start[K]) -> None:
        """gRPC hands over one call at a time, so a backlog shows only as a loop that stays busy."""
        began, worked, preempted = time.perf_counter(), time.thread_time(), _preemptions()

        def tick() -> None:
            is_busy = time.thread_time() - worked > BUSY_SHARE * (time.perf_counter() - began)
            if ticks > 1 and (is_busy or _preemptions() > preempted):
                self._linger(ticks - 1, start)
            else:
                self._flush(start)

        self._timer = asyncio.get_running_loop().call_later(TICK_SECONDS, tick)

    def _flush(self, start: Start[K]) -> None:
        groups, self._open, self._timer = self._open, {}, None
        for (key, _), group in groups.items():
            self._close(group, key, start)
        self.crowd.batch_began(sum(self._running.values()))

    def _close(self, group: Group, key: K, start: Start[K]) -> None:
        if len(group.gone) < len(group.options):
            group.task = start(group, key)
            self._running[group.task] = len(group.options)
            group.task.add_done_callback(self._running.pop)


def _preemptions() -> int:
    """A loop that has to wait for a core uses little CPU time, but is not idle."""
    if sys.platform == "linux":
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
    return 0
