"""Calls on an event loop: shared batches, parts and the cache, before the real example model."""

import asyncio
import gc
import random
import threading
import time
import weakref

import numpy as np
import pytest

from glyphgate.batching.group import PART_SIZE, Options
from glyphgate.engine.engine import Device, Engine
from glyphgate.errors import Expired, InvalidInput
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.delivery import Observer
from glyphgate.pipeline.fields import predictions
from glyphgate.pipeline.model import Model
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.prediction import Source
from glyphgate.settings import Settings
from tests.support.backends import Watched

PRAISE = "房间很干净，服务很好，非常满意"


class Rig(Observer):
    def __init__(self, classifier, cache_size, rules=None, lexicon_first=False):
        settings = Settings(threads=1, cache_size=cache_size, early_exit=lexicon_first)
        self.engine = Engine(Device("cpu", ""), settings)
        self.backend, self.seen, self.hits = Watched(classifier.runner.backend), [], 0
        runner = self.engine.attach(self.backend)
        model = Model(classifier.bundle, rules or RuleSet(), runner, settings)
        self.pipeline = Pipeline(model, [self])

    def answered(self, answers, rows):
        self.seen.append(np.arange(len(answers.readings))[rows].tolist())
        self.hits += 0 if answers.cached is None else answers.cached[rows].sum()

    def ask(self, *texts, how="", by=None):
        return asyncio.create_task(self.pipeline.classify(texts, predictions, Options(how, by)))

    @property
    def windows_run(self):
        return sum(map(len, self.backend.batches))

    async def until_waiting(self, tokens):
        await until(lambda: self.engine.model_runner.scheduler.tokens == tokens)

    async def hold(self):
        """Keeps the one thread in a batch of one window."""
        self.backend.is_open.clear()
        self.holder = self.ask("占")
        await until(self.engine.model_runner.longest_run)


async def until(probe):
    for _ in range(6000):
        if probe():
            return
        await asyncio.sleep(0.005)
    pytest.fail("the condition never held")


@pytest.fixture
def start(classifier):
    rigs = []
    yield lambda *options: rigs.append(Rig(classifier, *options)) or rigs[-1]
    for rig in rigs:
        rig.backend.is_open.set()
        rig.engine.close()


async def test_calls_that_arrive_together_are_judged_as_one_batch(start):
    rig = start(0)
    good, [blank], bad = await asyncio.gather(rig.ask("很好"), rig.ask(" "), rig.ask("差", "太差"))
    assert [one.label for one in good + bad] == ["positive", "negative", "negative"]
    assert isinstance(blank, InvalidInput) and rig.seen == [[0, 2, 3]]


async def test_calls_of_a_few_dozen_texts_share_a_group_but_not_with_short_calls(start):
    rig, medium = start(0), ["很好" * 20] * 30
    await asyncio.gather(rig.ask(*medium), rig.ask("差"), rig.ask(*medium))
    assert sorted(map(len, rig.seen)) == [1, 60]


@pytest.mark.parametrize("cache_size", [0, 5, 1000])
async def test_under_any_mix_of_calls_each_gets_what_it_gets_alone(start, classifier, cache_size):
    chance, rig, calls = random.Random(cache_size), start(cache_size, None, True), {}
    texts = [
        "".join(chance.choices("房间很好太差了", k=size)) for size in [*range(1, 20), 200, 600]
    ]
    for _ in range(150):
        sent, how = (
            chance.choices(texts, k=chance.randint(1, 4)),
            chance.choice(["", "any:negative"]),
        )
        calls[rig.ask(*sent, how=how)] = sent, how
        for _ in range(chance.randint(0, 3)):
            await asyncio.sleep(0)
        if chance.random() < 0.3 and (leaving := chance.choice(list(calls))).cancel():
            del calls[leaving]
    for call, (sent, how) in calls.items():
        for found, alone in zip(await call, classifier.classify_many(sent, how), strict=True):
            assert found.scores == pytest.approx(alone.scores, abs=1e-5)
            assert found.windows == alone.windows
    await rig.until_waiting(0)


@pytest.mark.parametrize("cache_size", [0, 100])
async def test_a_caller_who_leaves_takes_only_its_own_windows_and_is_not_counted(start, cache_size):
    rig = start(cache_size)
    await rig.hold()
    staying, leaving, twin = rig.ask("很好"), rig.ask("太差了"), rig.ask("很好")
    await rig.until_waiting(7 if cache_size else 10)
    leaving.cancel(), twin.cancel()
    await rig.until_waiting(3)
    rig.backend.is_open.set()
    assert (await staying)[0].label == "positive" and (rig.windows_run, rig.seen[-1]) == (2, [0])
    assert (await rig.ask("太差了"))[0].label == "negative"


async def test_a_call_that_the_lexicon_settles_does_not_wait_for_its_neighbours(start):
    rig = start(0, None, True)
    await rig.hold()
    sure, mixed, unsure = rig.ask(PRAISE), rig.ask(PRAISE, "占"), rig.ask("占了")
    assert (await sure)[0].source is Source.LEXICON and rig.seen == [[0]]
    await rig.until_waiting(5)
    assert not (mixed.done() or unsure.done())
    rig.backend.is_open.set()
    assert (await mixed)[0] == sure.result()[0] and await unsure
    assert (rig.windows_run, sum(map(len, rig.seen))) == (3, 5)


async def test_no_answer_of_a_call_that_fails_at_a_higher_rung_is_counted(start):
    rig = start(0, None, True)
    with pytest.raises(Expired):
        await rig.ask(PRAISE, "占", by=time.monotonic())
    assert rig.seen == []


async def test_only_new_windows_reach_the_model(start):
    rig = start(100)
    [good] = await rig.ask("好")
    answers = await rig.ask("差", "好", "差")
    await rig.ask("好", how="any:negative")
    assert answers[1] == good and answers[0] == answers[2]
    assert (rig.windows_run, rig.hits) == (2, 3)


async def test_the_cache_keeps_the_windows_that_were_used_last(start):
    rig = start(2)
    for text in "一二一三一二":
        await rig.ask(text)
    assert rig.windows_run == 4


async def test_a_retry_waits_for_the_same_windows_in_flight_and_outlives_their_caller(start):
    rig, long = start(100), "好差" * 300
    await rig.hold()
    first = rig.ask(long)
    await rig.until_waiting(1024)
    retries = [rig.ask(long) for _ in range(3)]
    await asyncio.sleep(0.02)
    first.cancel()
    await asyncio.wait([first])
    rig.backend.is_open.set()
    assert len({answer.label for [answer] in await asyncio.gather(*retries)}) == 1
    assert rig.windows_run <= 5 and rig.hits >= 2


@pytest.mark.parametrize("other", ["很好", "不错"])
async def test_one_callers_deadline_does_not_fail_another(start, other):
    rig = start(100)
    hurried, patient = rig.ask("很好", by=time.monotonic()), rig.ask(other)
    assert (await patient)[0].label == "positive"
    [late] = await asyncio.gather(hurried, return_exceptions=True)
    assert isinstance(late, list if other == "很好" else Expired)


async def test_a_huge_call_waits_in_parts_and_leaves_room_for_every_class(start):
    rig = start(0)
    await rig.hold()
    huge = rig.ask(*["很好，" * 33_333] * 13, how="any:negative")
    await until(lambda: rig.engine.model_runner.scheduler.tokens)
    assert rig.engine.model_runner.scheduler.tokens < 150_000
    others = [rig.ask("好" * size) for size in (5, 600, PART_SIZE // 3)]
    rig.backend.is_open.set()
    await asyncio.gather(*others[:2])
    huge.cancel()
    assert all(one.label for [one] in await asyncio.gather(*others))
    await rig.until_waiting(0)


async def test_slow_rules_on_a_document_hold_up_no_other_kind_of_call(start):
    entered, go_on = threading.Event(), threading.Event()

    class SlowOnDocuments(RuleSet):
        def __len__(self):
            return 1

        def always(self, texts, most):
            if len(texts[0]) > 8192:
                entered.set()
                go_on.wait(30)
            return super().always(texts, most)

    rig = start(0, SlowOnDocuments())
    document = rig.ask("好" * 9000)
    await until(entered.is_set)
    await asyncio.gather(rig.ask(*"好" * 9), rig.ask("好" * 5000), rig.ask(*["很好" * 20] * 250))
    assert not document.done()
    go_on.set()
    await document


async def test_a_replaced_pipeline_is_freed_without_the_cycle_collector(start):
    """The server freezes what it loaded first, so a cycle would keep that model for ever."""
    rig = start(100)
    for _ in range(2):
        await asyncio.gather(*(rig.ask(f"很好{n}") for n in range(5)), rig.ask("差" * 5000))
    gc.freeze()
    try:
        model, rig.pipeline = weakref.ref(rig.pipeline.model), None
        await until(lambda: model() is None)
    finally:
        gc.unfreeze()
