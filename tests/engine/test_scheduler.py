import random
import threading
import time
from collections import Counter

import numpy as np
import pytest

from glyphgate.engine.backend import Output
from glyphgate.engine.engine import Device, Engine
from glyphgate.errors import Expired, InferenceFailed, OutOfMemory, Overloaded
from glyphgate.settings import Settings
from tests.support.serving import eventually


class Echo:
    """Answers with a window's first id, so that an answer shows whose it is."""

    def __init__(self, before=lambda ids: None):
        self.before, self.batches, self.is_open = before, [], threading.Event()
        self.is_open.set()

    def run(self, ids, lengths, shrink):
        self.is_open.wait(30)
        self.before(ids)
        self.batches.append(ids[:, 1].tolist())
        marks = np.where(ids[:, 1:2] == 666, np.nan, ids[:, 1:2]).astype(np.float32)
        return Output(marks, np.zeros(len(ids), np.float32), np.ones(len(ids), int))


def windows(*marks, length=10):
    return [np.full(length, mark, np.int32) for mark in marks]


def marks(future):
    return [outcome.probabilities[0] for outcome in future.result(30)]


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
    """A backend that keeps the one worker busy until `is_open` is set."""
    backend = Echo()
    backend.is_open.clear()
    scheduler.submit(backend, windows(0))
    eventually(lambda: not scheduler.planner.tokens)
    return backend


@pytest.mark.parametrize("seed", range(5))
def test_each_caller_gets_its_own_windows_in_order_and_each_runs_once(start, seed):
    chance, scheduler, backend = random.Random(seed), start(threads=3, max_batch_size=8), Echo()
    calls = []
    for first in range(1000, 5000, 20):
        own = list(range(first, first + chance.randint(1, 12)))
        sent = [windows(mark, length=chance.randint(1, 200))[0] for mark in own]
        calls.append((own, scheduler.submit(backend, sent)))
        if chance.random() < 0.3:
            chance.choice(calls)[1].cancel()
    assert all(future.cancelled() or marks(future) == own for own, future in calls)
    assert set(Counter(mark for batch in backend.batches for mark in batch).values()) == {1}
    assert max(map(len, backend.batches)) <= 8 and scheduler.planner.tokens == 0


def test_waiting_calls_share_a_batch_without_the_cancelled_and_the_expired(start):
    scheduler = start()
    backend = held(scheduler)
    first, cancelled, second = (scheduler.submit(backend, windows(mark)) for mark in (1, 2, 3))
    expired = scheduler.submit(backend, windows(4), deadline=time.monotonic())
    cancelled.cancel()
    backend.is_open.set()
    assert (marks(first), marks(second)) == ([1], [3])
    assert isinstance(expired.exception(30), Expired)
    assert backend.batches == [[0], [1, 3]]


def test_a_full_queue_refuses_with_a_hint(start):
    scheduler = start(queue_tokens=1024)
    backend = held(scheduler)
    for _ in range(2):
        scheduler.submit(backend, windows(1, length=500))
    with pytest.raises(Overloaded, match="1,002 tokens waiting") as refusal:
        scheduler.submit(backend, windows(1, length=100))
    backend.is_open.set()
    assert refusal.value.retry_after > 0


def test_a_batch_that_raises_fails_alone(start):
    scheduler, backend = start(), Echo(lambda ids: 1 / int(ids[0, 1]))
    assert isinstance(scheduler.submit(backend, windows(0)).result(30)[0], InferenceFailed)
    assert marks(scheduler.submit(backend, windows(5))) == [5]


def test_an_output_that_is_not_finite_fails_its_window_alone(start):
    bad, good = start().submit(Echo(), windows(666, 7)).result(30)
    assert isinstance(bad, InferenceFailed) and good.probabilities == [7]


def test_out_of_memory_splits_the_batch_and_lowers_the_ceiling(start):
    def allocate(ids):
        if ids.size > 40:
            raise OutOfMemory("one window does not fit")

    scheduler, backend = start(), Echo(allocate)
    assert marks(scheduler.submit(backend, windows(*range(16)))) == list(range(16))
    assert scheduler.governor.limit < 16
    [outcome] = scheduler.submit(backend, windows(1, length=50)).result(30)
    assert isinstance(outcome, OutOfMemory)
    assert scheduler.device.failures_in_a_row == 1
