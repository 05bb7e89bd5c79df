import asyncio
import time

import pytest

from glyphgate.cache import AnswerCache
from glyphgate.engine.scheduler import Timing
from glyphgate.errors import Expired


class Counted:
    """The real classifier, with a note of what reached it."""

    def __init__(self, classifier):
        self.classifier, self.calls, self.cancelled = classifier, [], 0
        self.called = asyncio.Event()

    async def classify_async(self, texts, *options):
        self.calls.append(list(texts))
        self.called.set()
        try:
            await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return await self.classifier.classify_async(texts, *options)


@pytest.fixture
def model(classifier):
    return Counted(classifier)


def asker(model, size=100):
    cache = AnswerCache(model, size, lambda hits: None)
    return lambda *texts, how="", by=None: asyncio.create_task(
        cache.classify(texts, how, by, Timing())
    )


async def test_only_new_texts_reach_the_model(model):
    ask = asker(model)
    [good] = await ask("好")
    answers = await ask("差", "好", "差")
    await ask("好", how="any:negative")
    assert answers[1] is good and answers[0] is answers[2]
    assert model.calls == [["好"], ["差"], ["好"]]


async def test_the_size_bounds_it_and_a_long_text_counts_for_more(model):
    ask, long = asker(model, size=2), "好" * 600
    for text in ["一", "二", "三", "一", long, long, "三"]:
        await ask(text)
    assert model.calls == [["一"], ["二"], ["三"], ["一"], [long], [long]]


async def test_identical_calls_in_flight_run_once_even_if_the_first_leaves(model):
    ask = asker(model)
    first, *others = [ask("很好") for _ in range(5)]
    await asyncio.sleep(0)
    first.cancel()
    assert {answers[0].label for answers in await asyncio.gather(*others)} == {"positive"}
    assert (model.calls, model.cancelled) == ([["很好"]], 0)


async def test_the_work_is_dropped_when_its_last_caller_leaves(model):
    ask = asker(model)
    call = ask("很好")
    await model.called.wait()
    call.cancel()
    await asyncio.wait([call])
    assert (await ask("很好"))[0].label == "positive" and model.cancelled == 1


async def test_one_callers_deadline_does_not_fail_another(model):
    ask = asker(model)
    hurried, patient = ask("很好", by=time.monotonic()), ask("很好")
    assert (await patient)[0].label == "positive"
    with pytest.raises(Expired):
        await hurried
