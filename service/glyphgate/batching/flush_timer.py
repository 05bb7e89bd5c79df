"""Closes the open batch of short calls: at once on an idle server, and later where more come."""

import asyncio
import sys
import time
from collections.abc import Callable

from glyphgate.batching.crowd import HOLD_SECONDS, Crowd

if sys.platform == "linux":
    import resource

TICK_SECONDS, MOST_TICKS, BUSY_SHARE = 0.001, 10, 0.5
"""A crowd's batch stays open for as long as the event loop works for this share of each tick."""
LEAST_TIME_TO_HOLD = 10 * HOLD_SECONDS
"""A call with less time left than this ends a hold."""


class FlushTimer:
    """It keeps `flush` only while it runs. A lasting cycle would keep a replaced model loaded."""

    def __init__(self, crowd: Crowd) -> None:
        self._crowd = crowd
        self._handle: asyncio.Handle | None = None
        self._is_held = False

    def call_joined(self, deadline: float | None, flush: Callable[[], None]) -> None:
        if self._handle and not self._is_held:
            return
        loop, now = asyncio.get_running_loop(), time.monotonic()
        has_time = deadline is None or deadline - now > LEAST_TIME_TO_HOLD
        if self._handle and has_time:
            return
        self.cancel()
        self._is_held = has_time and self._crowd.holds(now)
        if self._is_held:
            self._handle = loop.call_later(HOLD_SECONDS, flush)
        elif self._crowd.is_present:
            self._linger(MOST_TICKS, flush)
        else:  # only the calls that have already arrived join it
            self._handle = loop.call_soon(flush)

    def cancel(self) -> None:
        if self._handle:
            self._handle.cancel()
        self._handle = None

    def _linger(self, ticks: int, flush: Callable[[], None]) -> None:
        """gRPC hands over one call at a time, so a backlog shows only as a loop that stays busy."""
        began, worked, preempted = time.perf_counter(), time.thread_time(), _preemptions()

        def tick() -> None:
            is_busy = time.thread_time() - worked > BUSY_SHARE * (time.perf_counter() - began)
            if ticks > 1 and (is_busy or _preemptions() > preempted):
                self._linger(ticks - 1, flush)
            else:
                flush()

        self._handle = asyncio.get_running_loop().call_later(TICK_SECONDS, tick)


def _preemptions() -> int:
    """A loop that has to wait for a core uses little CPU time, but is not idle."""
    if sys.platform == "linux":
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
    return 0
