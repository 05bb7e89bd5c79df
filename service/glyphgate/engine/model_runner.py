"""Threads that take batches from the scheduler whenever they are free, and run them."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import compress

import numpy as np

from glyphgate.backends.backend import Backend, Output, empty_arena
from glyphgate.engine.governor import Governor
from glyphgate.engine.memory import MemoryGauge
from glyphgate.engine.runner import Drop, Outcome, Request
from glyphgate.engine.scheduler import TOO_LATE, Batch, Cohort, Entry, Scheduler
from glyphgate.errors import (
    Expired,
    GlyphgateError,
    InferenceFailed,
    OutOfMemory,
    Overloaded,
    Unavailable,
)
from glyphgate.text.ragged import Indexes

log = logging.getLogger(__name__)

BACKGROUND_NICENESS = 10


class Observer:
    """Told what the runner does, by one thread at a time. This one does nothing."""

    def calls_started(self, calls: int, waited: float) -> None: ...

    def batch_ran(self, tokens: int, padding: int, seconds: float, blocks: list[int]) -> None:
        """`blocks` has the block after which each window left."""

    def out_of_memory(self) -> None: ...

    def shed(self, calls: int) -> None: ...


class _Pool:
    """A scheduler, and the threads that work for it."""

    def __init__(self, capacity: int, lock: threading.Lock, observer: Observer) -> None:
        self.scheduler, self.observer = Scheduler(capacity), observer
        self.has_work = threading.Condition(lock)
        self.threads: list[threading.Thread] = []
        self.running_since: dict[int, float] = {}
        """By thread."""
        self.failures_in_a_row = 0


class ModelRunner:
    """Background work shares the governor and the device, but has threads of its own.

    A batch cannot be interrupted, and one of a large model takes as long as a hundred calls.
    """

    def __init__(
        self,
        capacity: int,
        governor: Governor,
        memory: MemoryGauge,
        threads: int,
        observer: Observer,
    ) -> None:
        self.governor, self._memory, self._thread_count = governor, memory, threads
        self._lock = threading.Lock()
        self._device_changed = threading.Condition(self._lock)
        self._is_closed = self._is_reserved = False
        self._main = _Pool(capacity, self._lock, observer)
        self._background = _Pool(capacity, self._lock, Observer())
        self.scheduler = self._main.scheduler

    # Health looks at these two, which leave out background work: a server can answer without it.
    @property
    def failures_in_a_row(self) -> int:
        return self._main.failures_in_a_row

    def longest_run(self) -> float:
        """Seconds for which the oldest batch has been running: what tells hung from busy."""
        with self._lock:
            now = time.monotonic()
            return now - min(self._main.running_since.values(), default=now)

    def submit(
        self, backend: Backend, request: Request, finish: Callable[[Outcome], object]
    ) -> Drop:
        """See `Runner.submit`."""
        entry = Entry(backend, request, finish, time.monotonic())
        pool = self._main if request.max_wait is None else self._background
        with self._lock:
            refusal = self._refusal(entry)
            if entry.tokens and not refusal:
                while len(pool.threads) < self._thread_count:
                    # Daemons, so that a hung device cannot keep the process from exiting.
                    thread = threading.Thread(None, self._work, "inference", [pool], daemon=True)
                    pool.threads.append(thread)
                    thread.start()
                pool.scheduler.add(entry)
                pool.has_work.notify()
                return partial(self._drop, pool, entry)
        if refusal:
            entry.outcome.errors = dict.fromkeys(range(len(request.windows)), refusal)
        finish(entry.outcome)
        return lambda windows: None

    def close(self, timeout: float) -> None:
        """Takes no more work, and waits a while for what it holds."""
        with self._lock:
            self._is_closed = True
            self._main.has_work.notify_all()
            self._background.has_work.notify_all()
        give_up = time.monotonic() + timeout
        for thread in self._main.threads + self._background.threads:
            thread.join(max(give_up - time.monotonic(), 0))

    def _refusal(self, entry: Entry) -> GlyphgateError | None:
        request, scheduler = entry.request, self.scheduler
        if self._is_closed:
            return Unavailable("the classifier is closed")
        if request.max_wait is not None:
            return self._background_refusal(entry, request.max_wait)
        if not (request.calls and entry.tokens) or scheduler.has_room(entry):
            return None
        self._main.observer.shed(request.calls)
        drain = scheduler.seconds_waiting() / self._thread_count
        return Overloaded(
            f"the queue is full, with {scheduler.tokens:,} tokens waiting; try again later",
            retry_after=min(max(drain / 4, 0.05), 5.0),
        )

    def _background_refusal(self, entry: Entry, max_wait: float) -> GlyphgateError | None:
        wait = self._background.scheduler.seconds_waiting() / self._thread_count
        if wait > max_wait or (not max_wait and (self.scheduler.tokens or self._is_running())):
            return Overloaded("the device has no time to spare", retry_after=wait)
        request, threads = entry.request, min(self._thread_count, len(entry.request.windows))
        done = time.monotonic() + wait + entry.backend.costs.seconds(entry.tokens) / max(threads, 1)
        # With nothing before it, it is tried: only a run can correct a cost that was set too high.
        if wait and request.deadlines and done > min(request.deadlines):
            return Expired(TOO_LATE)
        return None

    def _drop(self, pool: _Pool, entry: Entry, windows: Indexes | None) -> None:
        with self._lock:
            done = pool.scheduler.drop(entry, windows)
        if done:
            done.finish(time.monotonic())

    def _work(self, pool: _Pool) -> None:
        if pool is self._background and sys.platform == "linux":  # where it is a thread's own
            with suppress(OSError):
                os.nice(BACKGROUND_NICENESS)
        while self._step(pool):
            pass

    def _step(self, pool: _Pool) -> bool:
        """Waits for work, and runs one batch. False once there will be no more."""
        scheduler, expired = pool.scheduler, list[Entry]()
        with self._lock:
            while self._is_reserved or not scheduler.tokens:
                if self._is_closed and not scheduler.tokens:
                    return False
                (self._device_changed if self._is_reserved else pool.has_work).wait()
            now, governor = time.monotonic(), self.governor
            if batch := scheduler.next_batch(governor.limit, governor.token_limit, now, expired):
                pool.running_since[threading.get_ident()] = now
                entries = batch.cohort.entries
                for entry in () if entries[0].outcome.timing.started else entries:
                    timing = entry.outcome.timing
                    timing.started = now
                    pool.observer.calls_started(entry.request.calls, now - timing.queued)
            if scheduler.tokens:
                pool.has_work.notify()
        for entry in expired:
            entry.finish(entry.outcome)
        if batch:
            self._serve(pool, batch)
        return True

    def _serve(self, pool: _Pool, batch: Batch) -> None:
        cohort = batch.cohort
        try:
            has_worked = self._run(pool, cohort, batch.rows)
        except Exception as error:  # whatever a batch raises, the next one is still served
            # A backend sees token ids alone, so its message holds no caller's text.
            log.exception("a batch failed", extra={"windows": len(batch.rows), "cause": str(error)})
            cause = f"the device failed to run the model ({type(error).__name__})"
            cohort.errors |= dict.fromkeys(batch.rows, InferenceFailed(cause))
            has_worked = False
        with self._lock:
            pool.failures_in_a_row = 0 if has_worked else pool.failures_in_a_row + 1
            del pool.running_since[threading.get_ident()]
            if self._is_reserved:
                self._device_changed.notify_all()
            cohort.running -= 1
            is_done = cohort.is_done
        if is_done:
            cohort.finish(time.monotonic())

    def _run(self, pool: _Pool, cohort: Cohort, rows: Sequence[int], alone: bool = False) -> bool:
        """Whether any of the windows got an output."""
        backend, windows, began = cohort.backend, cohort.windows, time.monotonic()
        if len(rows) < len(windows):
            windows = windows.take(np.array(rows))
        inputs = windows, self.governor.under_pressure, cohort.entries[0].request.block
        try:
            if alone:
                with self._whole_device(pool):
                    empty_arena(backend)  # its free pieces may each be too small
                    output = backend.run(*inputs)
            else:
                output = backend.run(*inputs)
        except OutOfMemory as error:
            with self._lock:
                self._main.observer.out_of_memory()
                self.governor.out_of_memory(len(rows))
            if half := len(rows) // 2:
                return self._run(pool, cohort, rows[:half]) | self._run(pool, cohort, rows[half:])
            if not alone:  # threads share the arena, so a window is too large only by itself
                return self._run(pool, cohort, rows, alone=True)
            cohort.errors[rows[0]] = OutOfMemory(str(error))
            return False
        seconds, reading = time.monotonic() - began, self._read_memory(pool, backend)
        tokens = real = len(windows.values)
        if backend.costs.pads and len(rows) > 1:
            tokens = len(rows) * max(windows.lengths.tolist())
        with self._lock:
            backend.costs.record(tokens, seconds)
            self.governor.after_batch(reading)
            pool.observer.batch_ran(tokens, tokens - real, seconds, output.blocks.tolist())
        return _keep_finite(cohort, rows, output)

    def _read_memory(self, pool: _Pool, backend: Backend) -> float | None:
        """Where pressure may be another program's, emptying the arena shows how much is ours."""
        reading = self._memory()
        if self._memory.counts_others and reading and self.governor.is_pressure(reading):
            with self._whole_device(pool):
                reading = self._memory.now()
                empty_arena(backend)
                self.governor.floor = self._memory.now() or 0.0
        return reading

    def _is_running(self) -> bool:
        return bool(self._main.running_since or self._background.running_since)

    @contextmanager
    def _whole_device(self, pool: _Pool) -> Iterator[None]:
        """For a thread that has a batch: waits until no other runs one, and lets none begin."""
        with self._lock:
            del pool.running_since[threading.get_ident()]
            self._device_changed.notify_all()
            self._device_changed.wait_for(lambda: not self._is_reserved)
            self._is_reserved = True
            self._device_changed.wait_for(lambda: not self._is_running())
            pool.running_since[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._is_reserved = False
                self._device_changed.notify_all()


def _keep_finite(cohort: Cohort, rows: Sequence[int], output: Output) -> bool:
    """Whether any window had a finite output."""
    if not math.isfinite(output.probabilities.sum() + sum(output.attention.tolist())):
        finite = np.isfinite(output.probabilities.sum(axis=1) + output.attention)
        error = InferenceFailed("the model's output for this text is not finite")
        cohort.errors |= dict.fromkeys(compress(rows, ~finite), error)
        rows, output = list(compress(rows, finite)), output.take(finite.nonzero()[0])
    cohort.outputs.append((rows, output))
    return bool(rows)
