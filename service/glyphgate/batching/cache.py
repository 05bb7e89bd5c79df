"""Takes windows from an event loop to a model's queue and back, and remembers their outputs.

The cache stands before the queue and not behind the gate, so a repeated text is still judged,
counted and observed like any other.
"""

import asyncio
import math
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import compress, count, filterfalse, islice, repeat

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.engine.runner import Drop, Outcome, Request, Runner
from glyphgate.text.ragged import Indexes

OnQueued = Callable[[Drop], None]
"""Gets the means to take windows out of the queue. Each use names all that are unwanted by then."""


async def run(runner: Runner, request: Request, on_queued: OnQueued | None = None) -> Outcome:
    """Cancelling it takes all the windows out of the queue."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[Outcome] = loop.create_future()

    def settle(outcome: Outcome) -> None:
        if not done.done():
            done.set_result(outcome)

    def finish(outcome: Outcome) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody waits
            loop.call_soon_threadsafe(settle, outcome)

    drop = runner.submit(request, finish)
    if on_queued:
        on_queued(drop)
    try:
        return await done
    except asyncio.CancelledError:
        drop(None)
        raise


class WindowCache:
    """For one loaded model, so nothing goes stale. Its loops over windows all run in C."""

    def __init__(self, runner: Runner, size: int, label_count: int) -> None:
        self._runner, self._size = runner, size
        self._rows: OrderedDict[bytes, bytes] = OrderedDict()
        self._layout = np.dtype([("p", "f4", (label_count,)), ("a", "f4"), ("b", "i8")])
        self._running: dict[tuple[bytes, ...], asyncio.Event] = {}

    async def run(self, request: Request, on_queued: OnQueued | None = None) -> Outcome:
        """Runs the windows that it does not know, each once."""
        if not self._size or request.alone:
            return await run(self._runner, request, on_queued)
        keys, rows = request.windows.as_bytes(), self._rows
        while twin := self._running.get(
            new := tuple(dict.fromkeys(filterfalse(rows.__contains__, keys)))
        ):
            await twin.wait()  # the same windows are on their way, as when a caller retries
        if len(new) == len(keys):
            return await self._run_new(new, request, on_queued)

        known = list(filter(rows.__contains__, keys))
        deque(map(rows.move_to_end, known), 0)
        # For each window, its place among the new ones, or -1.
        sources = np.array(list(map(dict(zip(new, count())).get, keys, repeat(-1))))
        found, is_new = np.zeros(len(keys), self._layout), sources >= 0
        found[~is_new] = np.frombuffer(b"".join(map(rows.__getitem__, known)), self._layout)
        outcome = Outcome(None)
        outcome.cached = np.ones(len(keys), np.bool_)
        if new:
            own = np.unique(sources, return_index=True)[1][-len(new) :]
            outcome.cached[own] = False
            ran = await self._run_new(new, *_distinct(request, on_queued, sources, own))
            if ran.output:
                found[is_new] = self._packed(ran.output)[sources[is_new]]
            for window in np.isin(sources, list(ran.errors)).nonzero()[0].tolist():
                outcome.errors[window] = ran.errors[sources[window]]
            outcome.timing = ran.timing
        outcome.output = Output(found["p"], found["a"], found["b"])
        return outcome

    async def _run_new(
        self, keys: tuple[bytes, ...], request: Request, on_queued: OnQueued | None
    ) -> Outcome:
        self._running[keys] = asyncio.Event()
        try:
            outcome = await run(self._runner, request, on_queued)
        finally:
            self._running.pop(keys).set()
        if output := outcome.output:
            rows, packed = self._rows, self._packed(output).view(f"V{self._layout.itemsize}")
            # A window that was dropped, or has failed, reached no block.
            rows.update(compress(zip(keys, packed.tolist(), strict=True), output.blocks.tolist()))
            deque(map(rows.pop, list(islice(rows, max(len(rows) - self._size, 0)))), 0)
        return outcome

    def _packed(self, output: Output) -> np.ndarray:
        rows = np.empty(len(output.blocks), self._layout)
        rows["p"], rows["a"], rows["b"] = output.probabilities, output.attention, output.blocks
        return rows


def _distinct(
    request: Request, on_queued: OnQueued | None, sources: Indexes, own: Indexes
) -> tuple[Request, OnQueued]:
    """A window that several callers want is worth running while any of them wants it."""
    deadlines = None
    if request.deadlines:
        latest = np.full(len(own) + 1, -math.inf)
        np.maximum.at(latest, sources, request.deadlines)
        deadlines = latest[:-1].tolist()

    def queued(drop: Drop) -> None:
        def drop_unwanted(windows: Indexes | None) -> None:
            wanted = sources[:0] if windows is None else np.delete(sources, windows)
            drop(np.setdiff1d(np.arange(len(own)), wanted))

        if on_queued:
            on_queued(drop_unwanted)

    return replace(request, windows=request.windows.take(own), deadlines=deadlines), queued
