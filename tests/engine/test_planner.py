import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.backends.onnx_backend import COSTS
from glyphgate.engine.planner import Planner, Work
from tests.support.backends import Echo, request

LENGTHS = st.lists(st.integers(2, 512), min_size=1, max_size=25)
STEPS = st.lists(
    st.tuples(st.just("add"), st.integers(0, 1), LENGTHS)
    | st.tuples(st.just("cancel"), st.integers(0, 30), st.none() | st.integers(0, 30))
    | st.tuples(st.just("run"), st.integers(1, 48)),
    max_size=40,
)
MODEL = Echo()


def work(lengths, model=MODEL, **fields):
    return Work(model, request(lengths, **fields))


def take(queue, size=32, now=0.0):
    """The next batch, as pairs of a work and one of its windows."""
    plan = queue.next_batch(size, size * 128, now)
    if not plan.cohort:
        return []
    places = [(own, at) for own in plan.cohort.works for at in range(len(own.lengths))]
    return [places[window] for window in plan.windows]


def lengths_of(batch):
    return [own.lengths[at] for own, at in batch]


@pytest.mark.parametrize("device", COSTS)
@given(steps=STEPS)
def test_each_window_runs_once_under_the_ceiling_unless_cancelled(device, steps):
    queue, works, cancelled, ran = Planner(500_000), [], set(), Counter()
    models = [Echo(device=device), Echo(device=device)]

    def run(size):
        batch = take(queue, size)
        assert len(batch) <= size
        assert len(batch) <= 1 or len(batch) * max(lengths_of(batch)) <= size * 128
        assert len({own.backend for own, _ in batch}) <= 1
        assert not cancelled & set(batch)
        ran.update(batch)
        return batch

    def every_window():
        return {(own, at) for own in works for at in range(len(own.lengths))}

    for kind, *arguments in steps:
        if kind == "add":
            works.append(work(arguments[1], models[arguments[0]]))
            queue.add(works[-1])
        elif kind == "run":
            run(*arguments)
        elif works:
            own, at = works[arguments[0] % len(works)], arguments[1]
            windows = None if at is None else np.array([at % len(own.lengths)])
            cancelled |= {(own, at) for at in (range(len(own.lengths)) if at is None else windows)}
            queue.drop(own, windows)
        assert queue.tokens == sum(lengths_of(every_window() - cancelled - set(ran)))
    while queue.tokens:
        assert run(32)
    assert set(ran.values()) <= {1} and every_window() - cancelled <= set(ran)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_starves_while_short_calls_come_faster_than_they_leave(seed):
    chance, queue, ran = random.Random(seed), Planner(10**9), Counter()
    early = [work([512] * 40), work([512] * 3), work([300]), work([2])]
    for own in early:
        queue.add(own)
    for _ in range(100):
        for _ in range(40):
            queue.add(work([chance.randint(20, 60)]))
        ran.update(own for own, _ in take(queue))
    assert [ran[own] for own in early] == [40, 3, 1, 1]


def test_a_short_call_overtakes_a_document():
    queue, short = Planner(500_000), work([20])
    queue.add(work([512] * 260))
    take(queue)
    queue.add(short)
    assert take(queue) == [(short, 0)]


def test_a_costly_model_and_a_cheap_one_get_equal_time():
    queue, seconds = Planner(10**9), Counter()
    models = [Echo(seconds_per_token=1e-5), Echo(seconds_per_token=70e-5, efficient_tokens=1)]
    for model in models * 400:
        queue.add(work([50] * 10, model))
    for _ in range(150):
        batch = take(queue)
        seconds[batch[0][0].backend] += batch[0][0].backend.costs.seconds(sum(lengths_of(batch)))
    assert seconds[models[0]] == pytest.approx(seconds[models[1]], rel=0.1)


def test_a_cpu_batch_is_at_most_a_tenth_padding():
    chance, queue, real, padded = random.Random(0), Planner(500_000), 0, 0
    for _ in range(500):
        for _ in range(chance.randint(1, 8)):
            queue.add(work([min(512, 2 + int(chance.lognormvariate(3.5, 0.8)))]))
        lengths = lengths_of(take(queue))
        real, padded = real + sum(lengths), padded + len(lengths) * max(lengths)
    assert real / padded > 0.9


def test_documents_and_other_models_leave_room_for_every_shorter_class():
    queue = Planner(100_000)
    while queue.has_room(document := work([512] * 20)):
        queue.add(document)
    assert queue.has_room(work([512] * 10)) and queue.has_room(work([500]))
    while queue.has_room(short := work([500])):
        queue.add(short)
    assert queue.has_room(work([500], Echo()))


def test_a_document_larger_than_the_queue_may_wait_alone():
    queue = Planner(2000)
    assert queue.has_room(work([512] * 10))
    queue.add(work([512] * 10))
    assert (queue.has_room(work([512] * 10)), queue.has_room(work([50]))) == (False, True)


def test_expired_windows_are_handed_back_and_never_planned():
    queue = Planner(500_000)
    late, mixed = work([9], deadlines=[1.0]), work([9, 9], deadlines=[1.0, 3.0])
    queue.add(late)
    queue.add(mixed)
    plan = queue.next_batch(32, 4096, now=2)
    assert (plan.expired, plan.cohort.works, plan.windows) == ([late], [mixed], [1])
    assert (mixed.expired, queue.tokens) == ([0], 0)
