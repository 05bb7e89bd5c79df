"""The one driver from texts to answers: preprocess, run, postprocess, gate and expert."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from glyphgate.batching.cache import WindowCache
from glyphgate.batching.group import Group, Options, refusal_among, size_of
from glyphgate.batching.joiner import Joiner
from glyphgate.batching.offload import compute, executor_for
from glyphgate.batching.replies import Cancel, Reply, replied
from glyphgate.engine.runner import Outcome, batches_at_once, size_class
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.gate.reading import Readings
from glyphgate.pipeline.answers import Answers, Rows
from glyphgate.pipeline.expert import SKIPS, hardest_parts, time_for_expert
from glyphgate.pipeline.model import Model, Render, T, answered
from glyphgate.pipeline.occlusion import Occlusion
from glyphgate.pipeline.reader import Passages
from glyphgate.prediction import Explanation
from glyphgate.text.ragged import Indexes, span_sums

_Key = tuple[int | None, Render[Any]]


class Observer:
    """Sees each batch of answers, on the event loop. This one does nothing."""

    def answered(self, answers: Answers, rows: Rows) -> None:
        """These rows are final. Those that wait for the expert come later."""

    def escalated(self, model: str, results: Counter[str], seconds: float) -> None: ...


class Pipeline:
    """For one model on one event loop. With `offload`, a large call's steps run beside the loop."""

    def __init__(
        self, model: Model, observers: Sequence[Observer] = (), offload: bool = True
    ) -> None:
        self.model, self._observers, self._offload = model, observers, offload
        self._cache = WindowCache(model.runner, model.settings.cache_size, len(model.labels))
        self._expert = Pipeline(model.expert, (), offload) if model.expert else None
        batches = batches_at_once(model.runner.device, model.settings)
        self._joiner = Joiner[_Key](model.settings.queue_tokens, batches)

    def submit(
        self, texts: Sequence[str], render: Render[T], options: Options, reply: Reply
    ) -> Cancel:
        """`reply` gets each text's answer or its own error, or else what fails the whole call."""
        key = self.model.reader.any_label(options.aggregation), render
        return self._joiner.submit(self._serve, key, texts, options, reply)

    async def classify(
        self, texts: Sequence[str], render: Render[T], options: Options
    ) -> list[T | GlyphgateError]:
        """`submit` as a coroutine."""
        results: list[T | GlyphgateError]
        results = await replied(partial(self.submit, texts, render, options))
        return results

    async def read(self, texts: Sequence[str], options: Options) -> Readings:
        """What the model makes of the texts, before the gate. A full queue does not refuse it."""
        size, reader = size_of(texts), self.model.reader
        group = Group(size_class(size), is_admitted=True).add(texts, size, options)
        found = await self._run(group, reader.any_label(options.aggregation))
        return await compute(self._executor(group), reader.postprocess, *found)

    async def answer(self, readings: Readings, options: Options) -> Answers:
        """What the gate and the expert make of `read`. No observer sees it."""
        texts = readings.texts.originals
        executor = executor_for(texts, size_of(texts)) if self._offload else None
        answers = await compute(executor, self.model.judge, readings)
        if not options.skip_expert and len(rows := self.model.escalating(answers)):
            await self._consult(answers, rows, options)
        return answers

    async def answer_batch(self, texts: Sequence[str], options: Options) -> Answers:
        """For offline work, where a device that fails every text must stop the job."""
        readings = await self.read(texts, options)
        faults = [one for one in readings.errors.values() if not isinstance(one, InvalidInput)]
        _raise_refusal(faults)
        if len(faults) > 1 and len(readings.errors) == len(texts):
            answered(faults[0])
        return await self.answer(readings, options)

    async def explain(self, text: str, options: Options) -> Explanation:
        model, size = self.model, size_of([text])
        group = Group(size_class(size)).add([text], size, options)
        found = await self._run(group, model.reader.any_label(options.aggregation))
        executor = self._executor(group)
        occlusion = await compute(executor, Occlusion, model, *found, options.deadline)
        outcome = await self._cache.run(occlusion.request)
        answers = await self.answer(occlusion.readings, options)
        answers.audit[:] = False  # no ledger hears of this answer
        return await compute(executor, occlusion.explanation, outcome, answers)

    def _executor(self, group: Group) -> Executor | None:
        return executor_for(group.texts, group.size) if self._offload else None

    async def _run(self, group: Group, any_label: int | None) -> tuple[Passages, Outcome]:
        preprocess = self.model.reader.preprocess
        passages = await compute(self._executor(group), preprocess, group.texts, any_label)
        request = group.request(passages.windows, passages.offsets)
        outcome = await self._cache.run(request, group.on_queued)
        group.ran(outcome.timing)
        for call in group.gone:  # its rows hold filler, which must not be counted
            rows = range(*group.offsets[call : call + 2])
            passages.errors |= dict.fromkeys(rows, GlyphgateError("the caller has left"))
        return passages, outcome

    async def _serve(self, group: Group, key: _Key) -> None:
        """Answers each call of a group as soon as all of its own texts are settled."""
        any_label, render = key
        passages, outcome = await self._run(group, any_label)
        if len(outcome.errors) == len(passages.windows) and not passages.errors:
            _raise_refusal(list(outcome.errors.values()))  # under overload, a refusal is cheap

        def judge() -> tuple[Answers, list[Any]]:
            answers = self.model.judge(self.model.reader.postprocess(passages, outcome))
            return answers, _rendered(answers, render)

        answers, results = await compute(self._executor(group), judge)
        if outcome.cached is not None:
            offsets = passages.offsets
            answers.cached = span_sums(~outcome.cached, offsets[:-1], offsets[1:]) == 0
        escalating = {}
        if len(rows := self.model.escalating(answers)):
            by_call = np.split(rows, rows.searchsorted(group.offsets[1:-1]))
            escalating = {
                call: own
                for call, own in enumerate(by_call)
                if len(own) and not group.options[call].skip_expert
            }
        final = answers.rows(without=[row for own in escalating.values() for row in own])
        for observer in self._observers:
            observer.answered(answers, final)
        settled = (call for call in range(len(group.options)) if call not in escalating)
        group.deliver(results, settled, has_errors=bool(answers.readings.errors))
        group.release()
        waits = []
        for call, rows in escalating.items():
            if group.replies[call]:
                waits.append(
                    asyncio.create_task(self._escalate(group, call, answers, rows, render))
                )
                group.on_leave[call] = waits[-1].cancel
        for fault in await asyncio.gather(*waits, return_exceptions=True) if waits else ():
            if isinstance(fault, Exception):
                raise fault

    async def _escalate(
        self, group: Group, call: int, answers: Answers, rows: Indexes, render: Render[Any]
    ) -> None:
        began = time.monotonic()
        counts = await self._consult(answers, rows, group.options[call])
        for observer in self._observers:
            observer.escalated(self.model.name, counts, time.monotonic() - began)
            observer.answered(answers, rows)
        group.deliver(await compute(self._executor(group), _rendered, answers, render), [call])

    async def _consult(self, answers: Answers, rows: Indexes, options: Options) -> Counter[str]:
        """Counts the rows by result. Whatever goes wrong, the first answer stands."""
        assert self._expert
        wait = options.expert_wait
        wait = self.model.settings.expert_wait if wait is None else wait
        seconds = None if wait == math.inf else time_for_expert(options.deadline, time.monotonic())
        if seconds is not None and seconds <= 0:
            return Counter(deadline=len(rows))
        deadline = seconds and time.monotonic() + seconds
        own = Options("mean", deadline, max_wait=wait, alone=options.alone)
        try:
            reading = self._expert.read(hardest_parts(answers.readings, rows), own)
            opinion = await asyncio.wait_for(reading, seconds)
        except asyncio.TimeoutError:
            return Counter(deadline=len(rows))
        self.model.reconsider(answers, rows, opinion)
        skipped = Counter(SKIPS.get(type(error), "failed") for error in opinion.errors.values())
        return skipped + Counter(answered=len(rows) - len(opinion.errors))


def _rendered(answers: Answers, render: Render[T]) -> list[T | GlyphgateError]:
    """Each text's answer, or its error."""
    results: list[T | GlyphgateError] = [*render(answers)]
    for row, error in answers.readings.errors.items():
        results[row] = error
    return results


def _raise_refusal(results: list[Any]) -> None:
    if refusal := refusal_among(results):
        answered(refusal)
