"""Which calls share a group, with groups that end when the test says so."""

import asyncio
import gc
import random
import weakref
from contextlib import suppress
from functools import partial

import pytest

from glyphgate.batching.group import PART_SIZE, Options
from glyphgate.batching.joiner import Joiner
from glyphgate.batching.offload import INLINE_SIZE
from glyphgate.batching.replies import replied, reply_with
from glyphgate.errors import InvalidInput, Overloaded


class Rig:
    def __init__(self):
        self.joiner, self.started, self.replies = Joiner(500_000, 1), [], []

    async def serve(self, group, key):
        self.started.append((group, ending := asyncio.Future()))
        group.deliver(await ending or group.texts)

    def ask(self, *texts, key=""):
        return self.joiner.submit(self.serve, key, texts, Options(), self.replies.append)

    def end(self, number, results=None):
        self.started[number][1].set_result(results)

    async def groups(self):
        for _ in range(8):
            await asyncio.sleep(0)
        return [group.texts for group, _ in self.started]

    async def fill(self):
        for text in "甲乙":
            self.ask(text)
            await self.groups()


async def test_the_calls_of_one_turn_are_one_group_for_each_key():
    rig = Rig()
    rig.ask("一"), rig.ask("二", key="other"), rig.ask("三", "四")
    assert await rig.groups() == [["一", "三", "四"], ["二"]]
    rig.end(0)
    await rig.groups()
    assert rig.replies == [["一"], ["三", "四"]]


@pytest.mark.parametrize("how", ["ends", "is released", "is left"])
async def test_while_two_groups_run_new_calls_wait_for_one_of_them(how):
    rig = Rig()
    await rig.fill()
    for text in "一二三":
        rig.ask(text)
        assert len(await rig.groups()) == 2
    if how == "ends":
        rig.end(1)
    elif how == "is released":
        rig.started[1][0].release()
    else:
        rig.started[1][0].leave(0)
    assert (await rig.groups())[2:] == [["一", "二", "三"]]


async def test_neither_a_full_group_nor_another_class_waits():
    rig, text = Rig(), "好" * 499
    await rig.fill()
    rig.ask("长" * 600)
    for _ in range(INLINE_SIZE // 500 + 1):
        rig.ask(text)
    assert sorted(map(len, (await rig.groups())[2:])) == [1, INLINE_SIZE // 500]


async def test_a_refusal_fails_its_whole_call_and_a_fault_fails_the_group():
    rig, bad, full = Rig(), InvalidInput("blank"), Overloaded("full", 1)
    rig.ask("一", "二"), rig.ask("三", "四"), rig.ask("五", key="other")
    await rig.groups()
    rig.end(0, ["一", bad, "三", full])
    rig.started[1][1].set_exception(fault := ZeroDivisionError())
    await rig.groups()
    assert rig.replies == [["一", bad], full, fault]


@pytest.mark.parametrize("as_task", [False, True])
@pytest.mark.parametrize("length", [1, PART_SIZE])
async def test_a_refused_call_is_freed_with_no_garbage_collection(length, as_task):
    class Text(str): ...

    async def refuse(group, key):
        errors = [Overloaded("full", 1)]
        raise errors[0]

    async def call(text):
        await replied(partial(Joiner(500_000, 1).submit, refuse, "", [text], Options()))

    held = weakref.ref(text := Text("好" * length))
    calling = replied(partial(reply_with, call(text))) if as_task else call(text)
    del text
    gc.disable()
    try:
        with suppress(Overloaded):
            await calling
        del calling
        await asyncio.sleep(0)
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", range(5))
async def test_every_caller_who_stays_gets_its_own_texts_once(seed):
    chance, rig, staying = random.Random(seed), Rig(), {}
    for number in range(200):
        length = chance.choice([1, 1, 1, 300, 3000, PART_SIZE // 2])
        texts = [f"{number}" + "好" * length] * chance.randint(1, 3)
        staying[number] = texts, rig.ask(*texts, key=chance.choice("ab"))
        if chance.random() < 0.2:
            texts, cancel = staying[leaving := chance.choice(list(staying))]
            cancel()
            if texts not in rig.replies:
                del staying[leaving]
        for _ in range(chance.randint(0, 2)):
            await asyncio.sleep(0)
        if running := [one for _, one in rig.started if not one.done() and chance.random() < 0.2]:
            running[0].set_result(None)
    while await rig.groups() and (running := [one for _, one in rig.started if not one.done()]):
        running[0].set_result(None)
    assert sorted(rig.replies) == sorted(texts for texts, _ in staying.values())
