"""The one driver from texts to answers: preprocess, run, postprocess, gate and expert."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from glyphgate.batching.cache import WindowCache
from glyphgate.batching.group import Group, Options, parts_of, size_of
from glyphgate.batching.joiner import Joiner
from glyphgate.batching.offload import compute, executor_for
from glyphgate.engine.runner import LONG, Outcome, size_class
from glyphgate.errors import Expired, GlyphgateError, InvalidInput, Overloaded, Unavailable
from glyphgate.gate.reading import Readings
from glyphgate.pipeline.answers import Answers, Rows
from glyphgate.pipeline.expert import SKIPS, hardest_parts, time_for_expert
from glyphgate.pipeline.model import Model, Render, T, answered
from glyphgate.pipeline.occlusion import Occlusion
from glyphgate.pipeline.reader import Passages
from glyphgate.prediction import Explanation
from glyphgate.text.ragged import Indexes, span_sums

_REFUSALS = Overloaded, Expired, Unavailable
"""What the queue says of one text in these ways, it says of the whole call."""
_Key = tuple[int | None, Render[Any]]
_Judged = tuple[Answers, list[Any], dict[int, Indexes]]
"""A group's answers; each text's result; and by call, the rows that should go to the expert."""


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
        self._joiner = Joiner[_Key](model.settings.queue_tokens)

    async def classify(
        self, texts: Sequence[str], render: Render[T], options: Options
    ) -> list[T | GlyphgateError]:
        """For each text its answer or its own error. Raises what fails the whole call."""
        key, size = (self.model.reader.any_label(options.aggregation), render), size_of(texts)
        if texts and size_class(size) != LONG and options.max_wait is None:
            group = self._joiner.group_for(key, size, options.deadline, self._start)
            call = len(group.add(texts, size, options).waiters)
            group.waiters.append(waiter := asyncio.get_running_loop().create_future())
            try:
                judged = await waiter
            except asyncio.CancelledError:
                group.leave(call)
                raise
            return await self._results(group, call, judged, render)
        results: list[T | GlyphgateError] = []
        for part in parts_of(texts):
            group = Group(size_class(size), bool(results)).add(part, size_of(part), options)
            results += await self._results(group, 0, await self._judge(group, *key), render)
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

    def _start(self, group: Group, key: _Key) -> "asyncio.Task[None]":
        async def serve() -> None:
            try:
                judged = await self._judge(group, *key)
            except Exception as error:  # a fault of ours; its callers must not wait for ever
                for waiter in group.waiters:
                    if not waiter.done():
                        waiter.set_exception(error)
            else:
                for waiter in group.waiters:
                    if not waiter.done():
                        waiter.set_result(judged)

        return asyncio.create_task(serve())

    async def _run(self, group: Group, any_label: int | None) -> tuple[Passages, Outcome]:
        preprocess = self.model.reader.preprocess
        passages = await compute(self._executor(group), preprocess, group.texts, any_label)
        request = group.request(passages.windows, passages.offsets)
        outcome = await self._cache.run(request, group.on_queued)
        group.ran(outcome.timing)
        for call in group.gone:  # its rows hold filler, which must not be counted
            rows = range(*group.offsets[call : call + 2])
            passages.errors |= dict.fromkeys(rows, GlyphgateError("the caller has left"))
        if outcome.errors:
            self._joiner.crowd.note(outcome, time.monotonic())
        return passages, outcome

    async def _judge(self, group: Group, any_label: int | None, render: Render[Any]) -> _Judged:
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
        return answers, results, escalating

    async def _results(
        self, group: Group, call: int, judged: _Judged, render: Render[Any]
    ) -> list[Any]:
        """Each call waits for the expert in its own task, so its neighbours do not."""
        answers, results, escalating = judged
        own = slice(group.offsets[call], group.offsets[call + 1])
        if answers.readings.errors:
            _raise_refusal(results[own])
        if call in escalating:
            began = time.monotonic()
            counts = await self._consult(answers, escalating[call], group.options[call])
            for observer in self._observers:
                observer.escalated(self.model.name, counts, time.monotonic() - began)
                observer.answered(answers, escalating[call])
            if counts["answered"]:
                results = await compute(self._executor(group), _rendered, answers, render)
        return results[own]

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
    for found in results:
        if isinstance(found, _REFUSALS):
            answered(found)
