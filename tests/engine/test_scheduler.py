import random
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
    def __init__(self, scheduler, backend, *marks, length=10, **fields):
        lengths, self.done = np.resize(length, len(marks)).tolist(), Future()
        self.drop = scheduler.submit(
            backend, request(lengths, marks, **fields), self.done.set_result
        )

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
        return engines[-1].scheduler

    yield start
    for engine in engines:
        engine.close()


def held(scheduler):
    """A backend that keeps the one thread busy until `is_open` is set."""
    backend = Echo()
    backend.is_open.clear()
    Sent(scheduler, backend, 0)
    eventually(lambda: not scheduler.planner.tokens)
    return backend


@pytest.mark.parametrize("seed", range(5))
def test_each_caller_gets_its_own_windows_in_order_and_each_runs_once(start, seed):
    chance, scheduler, backend = random.Random(seed), start(threads=3, max_batch_size=8), Echo()
    calls = {}
    for first in range(1000, 5000, 20):
        own = range(first, first + chance.randint(1, 12))
        calls[own] = Sent(scheduler, backend, *own, length=[chance.randint(2, 200) for _ in own])
        if chance.random() < 0.3:
            calls.pop(chance.choice(list(calls))).drop(None)
    assert all(sent.results() == list(own) for own, sent in calls.items())
    assert set(Counter(mark for batch in backend.batches for mark in batch).values()) == {1}
    assert max(map(len, backend.batches)) <= 8 and scheduler.planner.tokens == 0


def test_waiting_calls_share_a_batch_without_the_cancelled_and_the_expired(start):
    scheduler = start()
    backend = held(scheduler)
    first, cancelled = Sent(scheduler, backend, 1), Sent(scheduler, backend, 2)
    now = time.monotonic()
    mixed = Sent(scheduler, backend, 3, 4, 5, deadlines=[now + 60, now, now + 60])
    cancelled.drop(None)
    mixed.drop(np.array([2]))
    backend.is_open.set()
    assert (first.results(), mixed.results()) == ([1], [3, Expired, 0])
    assert backend.batches == [[0], [1, 3]]


def test_a_full_queue_refuses_with_a_hint_but_takes_a_later_part_of_a_call(start):
    scheduler = start(queue_tokens=1024)
    backend = held(scheduler)
    for _ in range(2):
        Sent(scheduler, backend, 1, length=500)
    refusal = Sent(scheduler, backend, 1, length=100).done.result(0).errors[0]
    later = Sent(scheduler, backend, 7, length=100, calls=0)
    backend.is_open.set()
    assert isinstance(refusal, Overloaded) and "1,000 tokens waiting" in str(refusal)
    assert refusal.retry_after > 0 and later.results() == [7]


def test_a_batch_that_raises_fails_alone(start):
    scheduler, backend = start(), Echo(lambda ids: 1 / int(ids[0, 1]))
    assert Sent(scheduler, backend, 0).results() == [InferenceFailed]
    assert Sent(scheduler, backend, 5).results() == [5]


def test_an_output_that_is_not_finite_fails_its_window_alone(start):
    assert Sent(start(), Echo(), 666, 7).results() == [InferenceFailed, 7]


def test_out_of_memory_splits_the_batch_and_lowers_the_ceiling(start):
    def allocate(ids):
        if ids.size > 40:
            raise OutOfMemory("one window does not fit")

    scheduler, backend = start(), Echo(allocate)
    assert Sent(scheduler, backend, *range(16)).results() == list(range(16))
    assert scheduler.governor.limit < 16
    assert Sent(scheduler, backend, 1, length=50).results() == [OutOfMemory]
    assert scheduler.device.failures_in_a_row == 1
