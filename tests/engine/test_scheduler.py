import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.engine.scheduler import Entry, Scheduler
from tests.support.backends import Echo, request

LENGTHS = st.lists(st.integers(2, 512), min_size=1, max_size=25)
STEPS = st.lists(
    st.tuples(st.just("add"), st.integers(0, 1), LENGTHS)
    | st.tuples(st.just("cancel"), st.integers(0, 30), st.none() | st.integers(0, 30))
    | st.tuples(st.just("run"), st.integers(1, 48)),
    max_size=40,
)
MODEL = Echo()


def entry(lengths, model=MODEL, **fields):
    return Entry(model, request(lengths, **fields), None, 0.0)


def windows_of(entry):
    return [(entry, at) for at in range(len(entry.request.windows))]


def take(queue, size=32, now=0.0, expired=None):
    """The next batch, as pairs of an entry and one of its windows."""
    if not (batch := queue.next_batch(size, size * 128, now, expired)):
        return []
    places = [place for entry in batch.cohort.entries for place in windows_of(entry)]
    return [places[row] for row in batch.rows]


def lengths_of(batch):
    return [len(entry.request.windows[at]) for entry, at in batch]


@pytest.mark.parametrize("device, pads", [("cpu", True), ("cuda", True), ("cuda", False)])
@given(steps=STEPS)
def test_each_window_runs_once_under_the_ceiling_unless_cancelled(device, pads, steps):
    queue, entries, cancelled, ran = Scheduler(500_000), [], set(), Counter()
    models = [Echo(device=device, pads=pads) for _ in range(2)]

    def run(size):
        batch = take(queue, size)
        assert len(batch) <= size
        tokens = len(batch) * max(lengths_of(batch), default=0) if pads else sum(lengths_of(batch))
        assert len(batch) <= 1 or tokens <= size * 128
        assert len({own.backend for own, _ in batch}) <= 1
        assert not cancelled & set(batch)
        ran.update(batch)
        return batch

    def every_window():
        return {place for own in entries for place in windows_of(own)}

    for kind, *arguments in steps:
        if kind == "add":
            entries.append(entry(arguments[1], models[arguments[0]]))
            queue.add(entries[-1])
        elif kind == "run":
            run(*arguments)
        elif entries:
            own, at = entries[arguments[0] % len(entries)], arguments[1]
            windows = None if at is None else np.array([at % len(windows_of(own))])
            cancelled |= set(windows_of(own)) if at is None else {(own, windows[0])}
            queue.drop(own, windows)
        assert queue.tokens == sum(lengths_of(every_window() - cancelled - set(ran)))
    while queue.tokens:
        assert run(32)
    assert set(ran.values()) <= {1} and every_window() - cancelled <= set(ran)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_starves_while_short_calls_come_faster_than_they_leave(seed):
    chance, queue, ran = random.Random(seed), Scheduler(10**9), Counter()
    early = [entry([512] * 40), entry([512] * 3), entry([300]), entry([2])]
    for own in early:
        queue.add(own)
    for _ in range(100):
        for _ in range(40):
            queue.add(entry([chance.randint(20, 60)]))
        ran.update(own for own, _ in take(queue))
    assert [ran[own] for own in early] == [40, 3, 1, 1]


def test_a_short_call_overtakes_a_document():
    queue, short = Scheduler(500_000), entry([20])
    queue.add(entry([512] * 260))
    take(queue)
    queue.add(short)
    assert take(queue) == [(short, 0)]


def test_a_costly_model_and_a_cheap_one_get_equal_time():
    queue, seconds = Scheduler(10**9), Counter()
    models = [Echo(seconds_per_token=1e-5), Echo(seconds_per_token=70e-5, efficient_tokens=1)]
    for model in models * 400:
        queue.add(entry([50] * 10, model))
    for _ in range(150):
        batch = take(queue)
        seconds[batch[0][0].backend] += batch[0][0].backend.costs.seconds(sum(lengths_of(batch)))
    assert seconds[models[0]] == pytest.approx(seconds[models[1]], rel=0.1)


def test_a_cpu_batch_is_at_most_a_tenth_padding():
    chance, queue, real, padded = random.Random(0), Scheduler(500_000), 0, 0
    for _ in range(500):
        for _ in range(chance.randint(1, 8)):
            queue.add(entry([min(512, 2 + int(chance.lognormvariate(3.5, 0.8)))]))
        lengths = lengths_of(take(queue))
        real, padded = real + sum(lengths), padded + len(lengths) * max(lengths)
    assert real / padded > 0.9


def test_documents_and_other_models_leave_room_for_every_shorter_class():
    queue = Scheduler(100_000)
    while queue.has_room(document := entry([512] * 20)):
        queue.add(document)
    assert queue.has_room(entry([512] * 10)) and queue.has_room(entry([500]))
    while queue.has_room(short := entry([500])):
        queue.add(short)
    assert queue.has_room(entry([500], Echo()))


def test_a_document_larger_than_the_queue_may_wait_alone():
    queue = Scheduler(2000)
    assert queue.has_room(entry([512] * 10))
    queue.add(entry([512] * 10))
    assert (queue.has_room(entry([512] * 10)), queue.has_room(entry([50]))) == (False, True)


def test_expired_windows_are_handed_back_and_never_planned():
    queue = Scheduler(500_000)
    late, mixed = entry([9], deadlines=[1.0]), entry([9, 9], deadlines=[1.0, 3.0])
    queue.add(late)
    queue.add(mixed)
    assert take(queue, now=2, expired=(expired := [])) == [(mixed, 1)]
    assert (expired, list(mixed.outcome.errors), queue.tokens) == ([late], [0], 0)


def test_without_padding_a_batch_is_a_run_of_entries_that_splits_only_at_the_budget():
    queue, model = Scheduler(500_000), Echo(device="cuda", pads=False)
    for lengths in [3, 200], [90], [100] * 3, [2] * 6:
        queue.add(entry(lengths, model))
    batches = [lengths_of(take(queue, size=4)) for _ in range(4)]
    assert batches == [[3, 200, 90], [100] * 3, [2] * 4, [2] * 2]
