import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.engine.engine import COSTS
from glyphgate.engine.planner import Planner, Work

LENGTHS = st.lists(st.integers(2, 512), min_size=1, max_size=25)
STEPS = st.lists(
    st.tuples(st.just("add"), st.sampled_from("ab"), LENGTHS)
    | st.tuples(st.just("cancel"), st.integers(0, 30))
    | st.tuples(st.just("run"), st.integers(1, 48)),
    max_size=40,
)


def planner(capacity=500_000, device="cpu"):
    return Planner(capacity, COSTS[device])


def take(queue, size=32, now=0.0):
    return queue.next_batch(size, size * 128, now)


@pytest.mark.parametrize("device", COSTS)
@given(steps=STEPS)
def test_each_window_runs_once_under_the_ceiling_unless_cancelled(device, steps):
    queue, works, cancelled, ran = planner(device=device), [], set(), Counter()

    def run(size):
        windows = take(queue, size).windows
        lengths = [work.lengths[index] for work, index in windows]
        assert len(windows) <= size
        assert len(windows) <= 1 or len(windows) * max(lengths) <= size * 128
        assert len({work.model for work, _ in windows}) <= 1
        assert not cancelled & {work for work, _ in windows}
        ran.update(windows)
        return windows

    for kind, *arguments in steps:
        if kind == "add":
            works.append(Work(*arguments))
            queue.add(works[-1])
        elif kind == "run":
            run(*arguments)
        elif works:
            cancelled.add(work := works[arguments[0] % len(works)])
            queue.drop(work)
    while queue.tokens:
        assert run(32)
    assert set(ran.values()) <= {1}
    assert all((w, i) in ran for w in set(works) - cancelled for i in range(len(w.lengths)))


@pytest.mark.parametrize("seed", range(5))
def test_nothing_starves_while_short_calls_come_faster_than_they_leave(seed):
    chance, queue = random.Random(seed), planner(capacity=10**9)
    early = [Work("m", [512] * 40), Work("m", [512] * 3), Work("m", [300]), Work("m", [2])]
    for work in early:
        queue.add(work)
    for _ in range(150):
        for _ in range(40):
            queue.add(Work("m", [chance.randint(20, 60)]))
        take(queue)
    assert [work.waiting_tokens for work in early] == [0] * 4


def test_a_short_call_overtakes_a_document():
    queue, document, short = planner(), Work("m", [512] * 260), Work("m", [20])
    queue.add(document)
    take(queue)
    queue.add(short)
    assert take(queue).windows == [(short, 0)]


def test_a_cpu_batch_is_at_most_a_tenth_padding():
    chance, queue, real, padded = random.Random(0), planner(), 0, 0
    for _ in range(500):
        for _ in range(chance.randint(1, 8)):
            queue.add(Work("m", [min(512, 2 + int(chance.lognormvariate(3.5, 0.8)))]))
        lengths = [work.lengths[index] for work, index in take(queue).windows]
        real, padded = real + sum(lengths), padded + len(lengths) * max(lengths)
    assert real / padded > 0.9


def test_documents_leave_room_for_short_calls():
    queue = planner(capacity=100_000)
    while queue.has_room(5120):
        queue.add(Work("m", [512] * 10))
    assert queue.has_room(500) and queue.tokens <= 90_000


def test_a_document_larger_than_the_queue_may_wait_alone():
    queue = planner(capacity=2000)
    assert queue.has_room(5120)
    queue.add(Work("m", [512] * 10))
    assert (queue.has_room(5120), queue.has_room(50)) == (False, True)


def test_expired_work_is_handed_back_and_never_planned():
    queue, late, timely = planner(), Work("m", [9], start_by=1), Work("m", [9], start_by=3)
    queue.add(late)
    queue.add(timely)
    plan = take(queue, now=2)
    assert (plan.expired, plan.windows, queue.tokens) == ([late], [(timely, 0)], 0)
