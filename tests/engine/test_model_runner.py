import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future

import numpy as np
import pytest

from glyphgate.engine.engine import Device, Engine
from glyphgate.errors import Expired, InferenceFailed, OutOfMemory, Overloaded
from glyphgate.settings import Settings
from tests.support.backends import Echo, request
from tests.support.serving import eventually


class Sent:
    def __init__(self, runner, backend, *marks, length=10, **fields):
        lengths, self.done = np.resize(length, len(marks)).tolist(), Future()
        self.drop = runner.submit(backend, request(lengths, marks, **fields), self.done.set_result)

    def results(self):
        """For each window, its mark or the kind of its error."""
        outcome = self.done.result(30)
        if not outcome.output:
            return [type(error) for error in outcome.errors.values()]
        marks = outcome.output.probabilities[:, 0].tolist()
        return [
            type(outcome.errors[at]) if at in outcome.errors else mark
            for at, mark in enumerate(marks)
        ]


@pytest.fixture
def start():
    engines = []

    def start(threads=1, **settings):
        engines.append(Engine(Device("cpu", ""), Settings(threads=threads, **settings)))
        return engines[-1].model_runner

    yield start
    for engine in engines:
        engine.close()


def held(runner, **costs):
    """A backend that keeps the one thread busy until `is_open` is set."""
    backend = Echo(**costs)
    backend.is_open.clear()
    Sent(runner, backend, 0)
    eventually(lambda: not runner.scheduler.tokens)
    return backend


@pytest.mark.parametrize("seed", range(6))
def test_each_caller_gets_its_own_windows_in_order_and_each_runs_once(start, seed):
    chance, runner = random.Random(seed), start(threads=3, max_batch_size=8)
    backend = Echo(pads=seed % 2)
    calls = {}
    for first in range(1000, 5000, 20):
        own = range(first, first + chance.randint(1, 12))
        calls[own] = Sent(runner, backend, *own, length=[chance.randint(2, 200) for _ in own])
        if chance.random() < 0.3:
            calls.pop(chance.choice(list(calls))).drop(None)
    assert all(sent.results() == list(own) for own, sent in calls.items())
    assert set(Counter(mark for batch in backend.batches for mark in batch).values()) == {1}
    assert max(map(len, backend.batches)) <= 8 and runner.scheduler.tokens == 0


@pytest.mark.parametrize("pads", [True, False])
def test_waiting_calls_share_a_batch_without_the_cancelled_and_the_expired(start, pads):
    runner = start()
    backend = held(runner, pads=pads)
    first, cancelled = Sent(runner, backend, 1), Sent(runner, backend, 2)
    now = time.monotonic()
    mixed = Sent(runner, backend, 3, 4, 5, deadlines=[now + 60, now, now + 60])
    cancelled.drop(None)
    mixed.drop(np.array([2]))
    backend.is_open.set()
    assert (first.results(), mixed.results()) == ([1], [3, Expired, 0])
    assert backend.batches == [[0], [1, 3]]


def test_a_full_queue_refuses_with_a_hint_but_takes_a_later_part_of_a_call(start):
    runner = start(queue_tokens=1024)
    backend = held(runner)
    for _ in range(2):
        Sent(runner, backend, 1, length=500)
    refusal = Sent(runner, backend, 1, length=100).done.result(0).errors[0]
    later = Sent(runner, backend, 7, length=100, calls=0)
    backend.is_open.set()
    assert isinstance(refusal, Overloaded) and "1,000 tokens waiting" in str(refusal)
    assert refusal.retry_after > 0 and later.results() == [7]


def test_a_batch_that_raises_fails_alone(start):
    runner, backend = start(), Echo(lambda ids: 1 / int(ids[0, 1]))
    assert Sent(runner, backend, 0).results() == [InferenceFailed]
    assert Sent(runner, backend, 5).results() == [5]


def test_an_output_that_is_not_finite_fails_its_window_alone(start):
    assert Sent(start(), Echo(), 666, 7).results() == [InferenceFailed, 7]


@pytest.mark.parametrize("pads", [True, False])
def test_out_of_memory_splits_the_batch_and_lowers_the_ceiling(start, pads):
    def allocate(ids):
        if ids.size > 40:
            raise OutOfMemory("one window does not fit")

    runner, backend = start(), Echo(allocate, pads=pads)
    assert Sent(runner, backend, *range(16)).results() == list(range(16))
    assert runner.governor.limit < 16
    assert Sent(runner, backend, 1, length=50).results() == [OutOfMemory]
    assert runner.failures_in_a_row == 1


def test_a_window_that_fits_only_by_itself_runs_with_no_other_beside_it(start):
    lock, running = threading.Lock(), []

    def allocate(ids):
        with lock:
            running.append(ids)
        time.sleep(0.001)
        with lock:
            is_shared = len(running) > 1
            running.pop()
        if is_shared:
            raise OutOfMemory("another batch holds the memory")

    runner, backend = start(threads=4, batch_size=1), Echo(allocate)
    calls = [Sent(runner, backend, mark) for mark in range(40)]
    assert [sent.results() for sent in calls] == [[mark] for mark in range(40)]


@pytest.mark.parametrize("pads", [True, False])
def test_the_engine_runs_no_python_for_each_window(start, pads):
    def lines_for(count):
        backend, lines = Echo(device="cuda", pads=pads), []
        sent, done = request([10] * count), Future()

        def trace(frame, event, _):
            lines.append(event)
            return trace if "/tests/" not in frame.f_code.co_filename else None

        threading.settrace(trace)
        sys.settrace(trace)
        try:
            start(batch_size=512, max_batch_size=512).submit(backend, sent, done.set_result)
            assert len(done.result(30).output.blocks) == count
        finally:
            sys.settrace(None)
            threading.settrace(None)
        return len(lines)

    lines_for(2)  # the first reading of memory is the longest
    assert lines_for(500) - lines_for(2) < 250
