"""Takes windows from an event loop to one model's queue, past its cache, and back."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.backend import Output
from glyphgate.batching.cache import Lookup, WindowCache
from glyphgate.batching.offload import compute
from glyphgate.engine.runner import Drop, Outcome, Request, Runner

_SLICE_TOKENS = 140_000
"""The longest text's windows fit in one slice. With its sentences it would fill the queue."""


class Flight:
    """A request on its way. Callers who leave take their windows out of it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.lookup: Lookup | None = None
        self._dropped: NDArray[np.bool_] | None = None
        self._drop: Drop | None = None

    def drop(self, first: int, end: int) -> None:
        if self._dropped is None:
            self._dropped = np.zeros(len(self.request.windows), np.bool_)
        self._dropped[first:end] = True
        self._tell_queue()

    def queued(self, drop: Drop) -> None:
        self._drop = drop
        self._tell_queue()

    def _tell_queue(self) -> None:
        if self._drop and (dropped := self._dropped) is not None:
            self._drop(self.lookup.needed_only_by(dropped) if self.lookup else dropped.nonzero()[0])


class Dispatcher:
    def __init__(self, runner: Runner, cache: WindowCache | None = None) -> None:
        self._runner, self._cache = runner, cache
        self._running: dict[tuple[bytes, ...], asyncio.Event] = {}

    async def run(self, flight: Flight, helper: Executor | None = None) -> Outcome:
        """Cancelling it takes all the windows out of the queue."""
        if self._cache is None or flight.request.block is not None:
            return await self._queue(flight, flight.request)
        while True:
            lookup = await compute(helper, self._cache.look_up, flight.request)
            if not (twin := self._running.get(key := tuple(lookup.keys))):
                break
            await twin.wait()  # the same windows are on their way, as when a caller retries
        flight.lookup = lookup
        if not key:
            return self._cache.complete(lookup, Outcome(None))
        self._running[key] = asyncio.Event()
        try:
            outcome = await self._queue(flight, lookup.request)
            return await compute(helper, self._cache.complete, lookup, outcome)
        finally:
            self._running.pop(key).set()

    async def _queue(self, flight: Flight, request: Request) -> Outcome:
        if len(request.windows.values) <= _SLICE_TOKENS:
            return await self._submit(flight, request)
        count, whole, outputs = len(request.windows), Outcome(None), []
        slices = np.diff(request.windows.starts[:-1] // _SLICE_TOKENS).nonzero()[0] + 1
        for rows in np.split(np.arange(count), slices):
            own, deadlines = slice(rows[0], rows[-1] + 1), request.deadlines
            part = replace(
                request,
                windows=request.windows.take(rows),
                deadlines=deadlines and deadlines[own],
                calls=0 if rows[0] else request.calls,
            )
            found = await self._submit(Flight(part), part)
            whole.timing = replace(
                whole.timing if rows[0] else found.timing, finished=found.timing.finished
            )
            whole.errors |= {int(rows[at]): error for at, error in found.errors.items()}
            if found.output is None:  # it was refused, or the device is lost
                whole.errors |= dict.fromkeys(range(rows[0], count), found.errors[0])
                break
            outputs.append((rows.tolist(), found.output))
        whole.output = Output.gathered(outputs, count) if outputs else None
        return whole

    async def _submit(self, flight: Flight, request: Request) -> Outcome:
        done: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        drop = self._runner.submit(request, _from_any_thread(done))
        flight.queued(drop)
        try:
            return await done
        except asyncio.CancelledError:
            drop(None)
            raise


def _from_any_thread(future: "asyncio.Future[Outcome]") -> Callable[[Outcome], None]:
    def settle(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def finish(outcome: Outcome) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody waits
            future.get_loop().call_soon_threadsafe(settle, outcome)

    return finish
