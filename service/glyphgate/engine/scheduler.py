"""Threads that take batches from the planner whenever they are free, and run them."""

import asyncio
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from glyphgate.engine.backend import Backend, Output, WindowResult
from glyphgate.engine.device_state import DeviceState
from glyphgate.engine.governor import Governor
from glyphgate.engine.planner import Planner, Work
from glyphgate.errors import (
    Expired,
    GlyphgateError,
    InferenceFailed,
    OutOfMemory,
    Overloaded,
    Unavailable,
)
from glyphgate.text.vocabulary import TokenIds, pad_batch

log = logging.getLogger(__name__)

Outcome = WindowResult | GlyphgateError
Ending = list[Outcome] | Expired


@dataclass
class Timing:
    """When a call's windows were queued, first ran and were all done, by `time.monotonic`."""

    queued: float = 0.0
    started: float = 0.0
    finished: float = 0.0


class Observer:
    """Told what the scheduler does, from its threads. This one does nothing."""

    def call_started(self, waited: float) -> None: ...

    def batch_ran(
        self, size: int, tokens: int, padding: int, seconds: float, exits: Counter[int]
    ) -> None: ...

    def out_of_memory(self) -> None: ...

    def shed(self) -> None: ...


class Job(Work):
    def __init__(
        self,
        backend: Backend,
        windows: Sequence[TokenIds],
        timing: Timing,
        finish: Callable[[Ending], object],
    ) -> None:
        super().__init__(backend, [len(window) + 1 for window in windows])
        self.backend, self.windows, self.timing, self.finish = backend, windows, timing, finish
        self.outcomes: dict[int, Outcome] = {}


class Scheduler:
    def __init__(
        self,
        planner: Planner[Job],
        governor: Governor,
        read_memory: Callable[[], float | None],
        workers: int,
        observer: Observer,
    ) -> None:
        self.planner, self.governor, self.device = planner, governor, DeviceState()
        self._read_memory, self._observer = read_memory, observer
        self._lock = threading.Condition()
        self._closed = False
        self._seconds_per_token = 0.0
        # Daemons, so that a hung device cannot keep the process from exiting.
        self._workers = [
            threading.Thread(target=self._work, name=f"inference-{number}", daemon=True)
            for number in range(workers)
        ]
        for worker in self._workers:
            worker.start()

    def require_room(self, tokens: int) -> None:
        if not self.planner.has_room(tokens):
            self._observer.shed()
            drain = self.planner.tokens * self._seconds_per_token / len(self._workers)
            raise Overloaded(
                f"the queue is full, with {self.planner.tokens:,} tokens waiting; try again later",
                retry_after=min(max(drain / 4, 0.05), 5.0),
            )

    def submit(
        self,
        backend: Backend,
        windows: Sequence[TokenIds],
        deadline: float | None = None,
        timing: Timing | None = None,
    ) -> Future[list[Outcome]]:
        """An outcome for each window, in order. Cancelling the future drops those not yet run."""
        future: Future[list[Outcome]] = Future()
        job = Job(backend, windows, timing or Timing(), partial(_settle, future))
        future.add_done_callback(lambda _: self._drop(job) if future.cancelled() else None)
        self._admit(job, deadline)
        self._wake(len(windows))
        return future

    async def run(
        self,
        backend: Backend,
        windows: Sequence[TokenIds],
        deadline: float | None = None,
        timing: Timing | None = None,
    ) -> list[Outcome]:
        """`submit` for an event loop."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[list[Outcome]] = loop.create_future()
        job = Job(backend, windows, timing or Timing(), partial(_settle_on, loop, future))
        self._admit(job, deadline)
        # After the calls that arrived together with this one, which can then share its batch.
        loop.call_soon(self._wake, len(windows))
        try:
            return await future
        except asyncio.CancelledError:
            self._drop(job)
            raise

    def _admit(self, job: Job, deadline: float | None) -> None:
        if not job.windows:
            job.finish([])
            return
        job.timing.queued = time.monotonic()
        if deadline is not None:
            # An overloaded queue that starts work at the last moment answers every caller just
            # too late. So work needs time to spare, though never more than half of what it had.
            budget = max(deadline - job.timing.queued, 0)
            spare = budget / 10 + 2 * job.tokens * self._seconds_per_token
            job.start_by = deadline - min(spare, budget / 2)
        with self._lock:
            if self._closed:
                raise Unavailable("the classifier is closed")
            self.require_room(job.tokens)
            self.planner.add(job)

    def _wake(self, workers: int) -> None:
        with self._lock:
            if self.planner.tokens:
                self._lock.notify(workers)

    def close(self, timeout: float = 5.0) -> None:
        """Takes no more work, and waits a while for what it holds."""
        with self._lock:
            self._closed = True
            self._lock.notify_all()
        give_up = time.monotonic() + timeout
        for worker in self._workers:
            worker.join(max(give_up - time.monotonic(), 0))

    def _drop(self, job: Job) -> None:
        with self._lock:
            self.planner.drop(job)

    def _work(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        with self._lock:
            self._lock.wait_for(lambda: self.planner.tokens or self._closed)
            if not self.planner.tokens:
                return False
            now = time.monotonic()
            plan = self.planner.next_batch(self.governor.limit, self.governor.token_limit, now)
            starting = {job for job, _ in plan.windows if not job.timing.started}
            for job in starting:
                job.timing.started = now
        for job in plan.expired:
            job.finish(Expired("the queue is too long for the call's deadline"))
        if not plan.windows:
            return True
        windows = [job.windows[index] for job, index in plan.windows]
        try:
            for job in starting:
                self._observer.call_started(now - job.timing.queued)
            outcomes = self._run(plan.windows[0][0].backend, windows)
        except Exception as error:  # whatever a batch raises, the next one is still served
            self.device.failures_in_a_row += 1
            # A backend sees token ids alone, so its message holds no caller's text.
            log.exception("a batch failed", extra={"windows": len(windows), "cause": str(error)})
            failure = InferenceFailed(
                f"the device failed to run the model ({type(error).__name__})"
            )
            outcomes = [failure] * len(windows)
        self._deliver(plan.windows, outcomes)
        return True

    def _run(self, backend: Backend, windows: list[TokenIds], alone: bool = False) -> list[Outcome]:
        ids, lengths = pad_batch(windows)
        began = time.monotonic()
        try:
            with self.device.occupied(alone):
                if alone:  # empties the arena, whose free pieces may each be too small
                    backend.run(*pad_batch([windows[0][:1]]), shrink=True)
                output = backend.run(ids, lengths, self.governor.under_pressure)
        except OutOfMemory as error:
            self._observer.out_of_memory()
            with self._lock:
                self.governor.out_of_memory(len(windows))
                self.device.failures_in_a_row += alone
            if half := len(windows) // 2:
                return self._run(backend, windows[:half]) + self._run(backend, windows[half:])
            # Threads share the arena, so a window is too large only if it fails with none beside.
            return [error] if alone else self._run(backend, windows, alone=True)
        seconds = time.monotonic() - began
        outcomes = _outcomes(output, len(windows))
        healthy = any(isinstance(outcome, WindowResult) for outcome in outcomes)
        utilization = self._read_memory()
        with self._lock:
            self.device.failures_in_a_row = 0 if healthy else self.device.failures_in_a_row + 1
            self._seconds_per_token += (seconds / ids.size - self._seconds_per_token) / 50
            self.governor.after_batch(utilization)
        padding = ids.size - len(windows) - sum(map(len, windows))
        exits = Counter(output.blocks.tolist())
        self._observer.batch_ran(len(windows), ids.size, padding, seconds, exits)
        return outcomes

    def _deliver(self, windows: list[tuple[Job, int]], outcomes: list[Outcome]) -> None:
        done = []
        with self._lock:
            for (job, index), outcome in zip(windows, outcomes, strict=True):
                job.outcomes[index] = outcome
                if len(job.outcomes) == len(job.windows):
                    done.append(job)
        for job in done:
            job.timing.finished = time.monotonic()
            job.finish([job.outcomes[index] for index in range(len(job.windows))])


def _settle(future: Future[list[Outcome]] | asyncio.Future[list[Outcome]], ending: Ending) -> None:
    with suppress(InvalidStateError, asyncio.InvalidStateError):  # cancelled while it ran
        if isinstance(ending, Expired):
            future.set_exception(ending)
        else:
            future.set_result(ending)


def _settle_on(
    loop: asyncio.AbstractEventLoop, future: asyncio.Future[list[Outcome]], ending: Ending
) -> None:
    with suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(_settle, future, ending)


def _outcomes(output: Output, size: int) -> list[Outcome]:
    heads = [None] * size if output.heads is None else list(output.heads)
    columns = (output.probabilities.tolist(), output.attention.tolist(), output.blocks.tolist())
    return [
        WindowResult(probabilities, attention, blocks, row)
        if math.isfinite(sum(probabilities) + attention)
        else InferenceFailed("the model's output for this text is not finite")
        for probabilities, attention, blocks, row in zip(*columns, heads, strict=True)
    ]
