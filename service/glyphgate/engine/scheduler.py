"""Threads that take batches from the planner whenever they are free, and run them."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from glyphgate.backends.backend import Backend, Output, empty_arena
from glyphgate.engine.device_state import DeviceState
from glyphgate.engine.governor import Governor
from glyphgate.engine.memory import MemoryGauge
from glyphgate.engine.planner import Cohort, Planner, Work
from glyphgate.engine.runner import Drop, Outcome, Request, Timing
from glyphgate.errors import (
    Expired,
    GlyphgateError,
    InferenceFailed,
    OutOfMemory,
    Overloaded,
    Unavailable,
)
from glyphgate.text.ragged import Indexes, Ragged

log = logging.getLogger(__name__)

BACKGROUND_NICENESS = 10


class Observer:
    """Told what the scheduler does, by one thread at a time. This one does nothing."""

    def calls_started(self, calls: int, waited: float) -> None: ...

    def batch_ran(self, tokens: int, padding: int, seconds: float, blocks: list[int]) -> None:
        """`blocks` has the block after which each window left."""

    def out_of_memory(self) -> None: ...

    def shed(self, calls: int) -> None: ...


class Job(Work):
    def __init__(
        self, backend: Backend, request: Request, finish: Callable[[Outcome], object]
    ) -> None:
        super().__init__(backend, request)
        self._finish, self.timing = finish, Timing(queued=time.monotonic())
        self._seconds = backend.costs.seconds(self.tokens)

    def start_by(self, deadline: float) -> float:
        # An overloaded queue that starts work at the last moment answers every caller just too
        # late. So work needs time to spare, though never more than half of what it had.
        budget = max(deadline - self.timing.queued, 0)
        return self.timing.queued + budget - min(budget / 10 + 2 * self._seconds, budget / 2)

    def finish(self, output: Output | None, errors: dict[int, GlyphgateError]) -> None:
        if self.expired:
            late = Expired("the queue is too long for the call's deadline")
            errors |= dict.fromkeys(self.expired, late)
        self.timing.finished = time.monotonic() if self.timing.started else 0.0
        self._finish(Outcome(output, errors, self.timing))


class _Queue:
    """A planner, and the threads that work for it."""

    def __init__(self, planner: Planner[Job], lock: "threading.RLock", observer: Observer) -> None:
        self.planner, self.observer = planner, observer
        self.has_work = threading.Condition(lock)
        self.threads: list[threading.Thread] = []
        self.running = 0


class Scheduler:
    """Background work shares the governor and the device, but has threads of its own.

    A batch cannot be interrupted, and one of a large model takes as long as a hundred calls.
    """

    def __init__(
        self,
        planner: Planner[Job],
        governor: Governor,
        memory: MemoryGauge,
        threads: int,
        observer: Observer,
    ) -> None:
        self.planner, self.governor, self.device = planner, governor, DeviceState()
        self._memory, self._observer, self._thread_count = memory, observer, threads
        self._lock = threading.RLock()
        self._closed = False
        self._foreground = _Queue(planner, self._lock, observer)
        self._background = _Queue(Planner(planner.capacity), self._lock, Observer())
        self._start_threads(self._foreground, "inference")

    def submit(
        self, backend: Backend, request: Request, finish: Callable[[Outcome], object]
    ) -> Drop:
        """See `Runner.submit`."""
        job, queue = Job(backend, request, finish), self._queue_of(request)
        with self._lock:
            refusal = self._refusal(job) if job.tokens else None
            if job.tokens and not refusal:
                if not queue.threads:
                    self._start_threads(queue, "background")
                queue.planner.add(job)
                queue.has_work.notify()
                return partial(self._drop, job)
        job.finish(None, dict.fromkeys(range(len(job.lengths)), refusal) if refusal else {})
        return lambda windows: None

    def close(self, timeout: float) -> None:
        """Takes no more work, and waits a while for what it holds."""
        with self._lock:
            self._closed = True
            self._foreground.has_work.notify_all()
            self._background.has_work.notify_all()
        give_up = time.monotonic() + timeout
        for thread in self._foreground.threads + self._background.threads:
            thread.join(max(give_up - time.monotonic(), 0))

    def _queue_of(self, request: Request) -> _Queue:
        return self._foreground if request.patience is None else self._background

    def _start_threads(self, queue: _Queue, name: str) -> None:
        for number in range(self._thread_count):
            # Daemons, so that a hung device cannot keep the process from exiting.
            thread = threading.Thread(None, self._work, f"{name}-{number}", [queue], daemon=True)
            queue.threads.append(thread)
            thread.start()

    def _refusal(self, job: Job) -> GlyphgateError | None:
        if self._closed:
            return Unavailable("the classifier is closed")
        if job.request.patience is not None:
            return self._background_refusal(job, job.request.patience)
        if not job.request.calls or self.planner.has_room(job):
            return None
        self._observer.shed(job.request.calls)
        drain = self.planner.seconds_waiting() / self._thread_count
        return Overloaded(
            f"the queue is full, with {self.planner.tokens:,} tokens waiting; try again later",
            retry_after=min(max(drain / 4, 0.05), 5.0),
        )

    def _background_refusal(self, job: Job, patience: float) -> GlyphgateError | None:
        wait = self._background.planner.seconds_waiting() / self._thread_count
        is_busy = self.planner.tokens or self._foreground.running or self._background.running
        if wait > patience or (is_busy and not patience):
            return Overloaded("the device has no time to spare", retry_after=wait)
        own = job.backend.costs.seconds(job.tokens) / min(self._thread_count, len(job.lengths))
        deadlines = job.request.deadlines
        # With nothing before it, it is tried: only a run can correct a cost that was set too high.
        if wait and deadlines and job.timing.queued + wait + own > min(deadlines):
            return Expired("the queue is too long for the call's deadline")
        return None

    def _drop(self, job: Job, windows: Indexes | None) -> None:
        with self._lock:
            done = self._queue_of(job.request).planner.drop(job, windows)
        if done:
            _deliver(done)

    def _work(self, queue: _Queue) -> None:
        if queue is self._background:
            self.device.ignore_this_thread()
            if sys.platform == "linux":  # elsewhere the priority is the whole process's
                with suppress(OSError):
                    os.nice(BACKGROUND_NICENESS)
        while self._run_next_batch(queue):
            pass

    def _run_next_batch(self, queue: _Queue) -> bool:
        planner = queue.planner
        with self._lock:
            while not planner.tokens:
                if self._closed:
                    return False
                queue.has_work.wait()
            now = time.monotonic()
            plan = planner.next_batch(self.governor.limit, self.governor.token_limit, now)
            if plan.cohort and not plan.cohort.works[0].timing.started:
                for job in plan.cohort.works:
                    job.timing.started = now
                    queue.observer.calls_started(job.request.calls, now - job.timing.queued)
            queue.running += bool(plan.cohort)
            if planner.tokens:
                queue.has_work.notify()
        for job in plan.expired:
            job.finish(None, {})
        if plan.cohort:
            self._run_guarded(queue, plan.cohort, plan.windows)
        return True

    def _count_health(self, queue: _Queue, has_failed: bool) -> None:
        if queue is self._foreground:
            self.device.failures_in_a_row = self.device.failures_in_a_row + 1 if has_failed else 0

    def _run_guarded(self, queue: _Queue, cohort: Cohort[Job], windows: list[int]) -> None:
        try:
            self._run(queue, cohort, windows)
        except Exception as error:  # whatever a batch raises, the next one is still served
            self._count_health(queue, has_failed=True)
            # A backend sees token ids alone, so its message holds no caller's text.
            log.exception("a batch failed", extra={"windows": len(windows), "cause": str(error)})
            cause = f"the device failed to run the model ({type(error).__name__})"
            cohort.errors |= dict.fromkeys(windows, InferenceFailed(cause))
        with self._lock:
            cohort.running -= 1
            queue.running -= 1
            is_done = cohort.is_done
        if is_done:
            _deliver(cohort)

    def _run(
        self, queue: _Queue, cohort: Cohort[Job], windows: list[int], alone: bool = False
    ) -> None:
        backend, block = cohort.works[0].backend, cohort.works[0].request.block
        batch = Ragged.of([np.frombuffer(cohort.windows[window], np.int32) for window in windows])
        began = time.monotonic()
        try:
            with self.device.occupied(alone):
                if alone:  # the arena's free pieces may each be too small
                    empty_arena(backend)
                output = backend.run(batch, self.governor.under_pressure, block)
        except OutOfMemory as error:
            with self._lock:
                self._observer.out_of_memory()
                self.governor.out_of_memory(len(windows))
                if alone:
                    self._count_health(queue, has_failed=True)
            if half := len(windows) // 2:
                self._run(queue, cohort, windows[:half])
                self._run(queue, cohort, windows[half:])
            elif alone:
                cohort.errors[windows[0]] = OutOfMemory(str(error))
            else:  # threads share the arena, so a window is too large only with none beside it
                self._run(queue, cohort, windows, alone=True)
            return
        seconds = time.monotonic() - began
        healthy = _keep_finite(cohort, windows, output)
        reading = self._read_memory(backend)
        with self._lock:
            self._count_health(queue, has_failed=not healthy)
            tokens = len(batch) * int(batch.lengths.max())
            backend.costs.record(tokens, seconds)
            self.governor.after_batch(reading)
            padding = tokens - len(batch.values)
            queue.observer.batch_ran(tokens, padding, seconds, output.blocks.tolist())

    def _read_memory(self, backend: Backend) -> float | None:
        """Where pressure may be another program's, emptying the arena shows how much is ours."""
        reading = self._memory()
        if self._memory.counts_others and reading and self.governor.is_pressure(reading):
            with self.device.occupied(alone=True):
                reading = self._memory.now()
                empty_arena(backend)
                self.governor.floor = self._memory.now() or 0.0
        return reading


def _keep_finite(cohort: Cohort[Job], windows: list[int], output: Output) -> bool:
    """Whether any window had a finite output."""
    if not math.isfinite(output.probabilities.sum() + sum(output.attention.tolist())):
        finite = np.isfinite(output.probabilities.sum(axis=1) + output.attention)
        error = InferenceFailed("the model's output for this text is not finite")
        cohort.errors |= dict.fromkeys(compress(windows, ~finite), error)
        windows, output = list(compress(windows, finite)), output.take(finite.nonzero()[0])
    cohort.outputs.append((windows, output))
    return bool(windows)


def _deliver(cohort: Cohort[Job]) -> None:
    whole = Output.gathered(cohort.outputs, len(cohort.windows)) if cohort.outputs else None
    for job, first, end in zip(cohort.works, cohort.firsts, cohort.firsts[1:], strict=False):
        errors = {at - first: error for at, error in cohort.errors.items() if first <= at < end}
        job.finish(whole.take(slice(first, end)) if whole else None, errors)
