"""The one driver from texts to answers. It takes them up the ladder, a rung at a time."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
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
from glyphgate.gate.reading import Opinion, Readings
from glyphgate.gate.scorers import EXPERT_RUNG, LEXICON_RUNG, MODEL_RUNG
from glyphgate.gate.views import checked_texts
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.delivery import Collection, Delivery, Observer
from glyphgate.pipeline.expert import SKIPS, hardest_parts, time_for_expert
from glyphgate.pipeline.model import Model, Render, T, answered
from glyphgate.pipeline.occlusion import Occlusion
from glyphgate.pipeline.reader import Tokenized
from glyphgate.prediction import Explanation
from glyphgate.text.ragged import span_sums

_Key = tuple[int | None, bool, Render[Any]]
"""What the calls of a group share: the label of `any:LABEL`, `skip_expert`, and the output."""


class Pipeline:
    """For one model on one event loop. With `offload`, a large call's steps run beside the loop."""

    def __init__(
        self, model: Model, observers: Sequence[Observer] = (), offload: bool = True
    ) -> None:
        self.model, self._observers, self._offload = model, observers, offload
        self._cache = WindowCache(model.runner, model.settings.cache_size, len(model.labels))
        self._expert = Pipeline(model.expert, (), offload) if model.expert else None
        batches = batches_at_once(model.runner.device, model.settings)
        self.joiner = Joiner[_Key](model.settings.queue_tokens, batches)

    def submit(
        self, texts: Sequence[str], render: Render[T], options: Options, reply: Reply
    ) -> Cancel:
        """`reply` gets each text's answer or its own error, or else what fails the whole call."""
        key = self.model.reader.any_label(options.aggregation), options.skip_expert, render
        return self.joiner.submit(self._serve, key, texts, options, reply)

    async def classify(
        self, texts: Sequence[str], render: Render[T], options: Options
    ) -> list[T | GlyphgateError]:
        """`submit` as a coroutine."""
        results: list[T | GlyphgateError]
        results = await replied(partial(self.submit, texts, render, options))
        return results

    async def read(self, texts: Sequence[str], options: Options) -> Opinion:
        """What the model alone makes of the texts. A full queue does not refuse it."""
        group, reader = _group_of(texts, options), self.model.reader
        any_label, executor = reader.any_label(options.aggregation), self._executor(group)

        def preprocess() -> Tokenized:
            normalization = self.model.bundle.tokenizer.normalization
            return reader.preprocess(*checked_texts(texts, normalization), any_label)

        batch = await compute(executor, preprocess)
        request = group.request(batch.windows, batch.offsets, np.arange(len(texts)))
        return await compute(executor, reader.postprocess, batch, await self._cache.run(request))

    async def answer(self, texts: Sequence[str], options: Options) -> list[Answers]:
        """The answers of each rung, as columns. No observer sees them.

        For offline work, where a device that fails every text must stop the job.
        """
        group, found = _group_of(texts, options), Collection()
        any_label = self.model.reader.any_label(options.aggregation)
        await self._climb(group, any_label, self._top(options.skip_expert), found)
        for readings in (answers.readings for answers in found.answers):
            faults = [one for one in readings.errors.values() if not isinstance(one, InvalidInput)]
            _raise_refusal(faults)
            if len(faults) > 1 and len(readings.errors) == len(readings) - len(readings.unmarked):
                answered(faults[0])
        return found.answers

    async def explain(self, text: str, options: Options) -> Explanation:
        """It starts at the model, whose answer it explains."""
        model, found, top = self.model, Collection(), self._top(options.skip_expert)
        group = _group_of([text], options, is_admitted=False)
        any_label, executor = model.reader.any_label(options.aggregation), self._executor(group)
        readings = await compute(executor, model.views, [text], any_label)
        batch, outcome = await self._run(group, readings)
        first = await compute(executor, self._judge_model, readings, batch, outcome, top, found)
        occlusion = await compute(
            executor, Occlusion, model, first.readings, batch, outcome, options.deadline
        )
        hidden = await self._cache.run(occlusion.request)
        await self._escalate(group, first, found)
        answers = found.answers[-1]
        answers.audit[:] = False  # no ledger hears of this answer
        return await compute(executor, occlusion.explanation, hidden, answers)

    def _executor(self, group: Group) -> Executor | None:
        return executor_for(group.texts, group.size) if self._offload else None

    def _top(self, skip_expert: bool) -> int:
        return MODEL_RUNG if skip_expert else self.model.highest

    async def _serve(self, group: Group, key: _Key) -> None:
        any_label, skip_expert, render = key
        delivery = Delivery(group, render, self._observers)
        await self._climb(group, any_label, self._top(skip_expert), delivery)

    async def _climb(self, group: Group, any_label: int | None, top: int, out: Collection) -> None:
        """Each call is answered as soon as its own texts are settled. A text that the lexicon
        settles meets no tokenizer, queue or thread."""
        model, executor = self.model, self._executor(group)
        readings = await compute(executor, model.views, group.texts, any_label)
        if model.lowest == LEXICON_RUNG:
            answers = await compute(executor, self._judge, readings, LEXICON_RUNG, top, out)
            if not out.settle(answers):
                return
            readings = await compute(executor, answers.decisions.climbers)
        batch, outcome = await self._run(group, readings)
        if len(outcome.errors) == len(batch.windows) and not batch.errors:
            errors = list(outcome.errors.values())
            if len(set(map(type, errors))) == 1:  # under overload, a refusal is cheap
                _raise_refusal(errors)
        answers = await compute(executor, self._judge_model, readings, batch, outcome, top, out)
        if out.settle(answers):
            group.release()
            await self._escalate(group, answers, out)

    async def _run(self, group: Group, readings: Readings) -> tuple[Tokenized, Outcome]:
        texts = readings.texts, readings.errors, readings.any_label
        batch = await compute(self._executor(group), self.model.reader.preprocess, *texts)
        request = group.request(batch.windows, batch.offsets, readings.owners)
        outcome = await self._cache.run(request, group.on_queued)
        group.ran(outcome.timing)
        return batch, outcome

    def _judge(self, readings: Readings, rung: int, top: int, out: Collection) -> Answers:
        out.add(answers := self.model.judge(readings, rung, top))
        return answers

    def _judge_model(
        self, readings: Readings, batch: Tokenized, outcome: Outcome, top: int, out: Collection
    ) -> Answers:
        opinion = self.model.reader.postprocess(batch, outcome)
        readings = readings.with_model(opinion, self.model.bundle.lexicon)
        answers = self._judge(readings, MODEL_RUNG, top, out)
        if outcome.cached is not None:
            answers.cached = span_sums(~outcome.cached, batch.offsets[:-1], batch.offsets[1:]) == 0
        return answers

    async def _escalate(self, group: Group, answers: Answers, out: Collection) -> None:
        """Each call waits for the expert in a task of its own, under its own deadline."""
        readings, waits = answers.decisions.climbers(), []
        rows = readings.sent_rows
        calls = group.calls_of(readings.owners[rows])
        for call in sorted(set(calls.tolist()) - set(group.gone)):
            consulting = self._consult(group, call, readings.take(rows[calls == call]), out)
            waits.append(asyncio.create_task(consulting))
            group.on_leave[call] = waits[-1].cancel
        for fault in await asyncio.gather(*waits, return_exceptions=True):
            if isinstance(fault, Exception):
                raise fault

    async def _consult(self, group: Group, call: int, readings: Readings, out: Collection) -> None:
        """Whatever goes wrong with the expert, a text gets the answer that it would without one."""
        began = time.monotonic()
        opinion, skipped = await self._ask_expert(readings, group.options[call])
        rows = readings.sent_rows
        is_skipped = np.isin(readings.owners[rows], list(skipped))

        def judge() -> None:
            if is_skipped.any():
                self._judge(readings.take(rows[is_skipped]), MODEL_RUNG, MODEL_RUNG, out)
            if not is_skipped.all():
                read = replace(readings, expert=opinion).take(rows[~is_skipped])
                self._judge(read, EXPERT_RUNG, EXPERT_RUNG, out)

        await compute(self._executor(group), judge)
        results = Counter(skipped.values()) + Counter(answered=len(rows) - len(skipped))
        out.consulted(call, self.model.name, results, time.monotonic() - began)

    async def _ask_expert(
        self, readings: Readings, options: Options
    ) -> tuple[Opinion | None, dict[int, str]]:
        """Its opinion, and by owner why it did not read some texts."""
        assert self._expert
        owners, wait = readings.owners.tolist(), options.expert_wait
        wait = self.model.settings.expert_wait if wait is None else wait
        seconds = None if wait == math.inf else time_for_expert(options.deadline, time.monotonic())
        if seconds is not None and seconds <= 0:
            return None, dict.fromkeys(owners, "deadline")
        deadline = seconds and time.monotonic() + seconds
        own = Options("mean", deadline, max_wait=wait, alone=options.alone)
        try:
            reading = self._expert.read(hardest_parts(readings), own)
            opinion = await asyncio.wait_for(reading, seconds)
        except asyncio.TimeoutError:
            return None, dict.fromkeys(owners, "deadline")
        order = list(map(self._expert.model.labels.index, self.model.labels))
        opinion.probabilities = opinion.probabilities[:, order]
        errors = opinion.errors.items()
        return opinion, {owners[row]: SKIPS.get(type(error), "failed") for row, error in errors}


def _group_of(texts: Sequence[str], options: Options, is_admitted: bool = True) -> Group:
    size = size_of(texts)
    return Group(size_class(size), is_admitted).add(texts, size, options)


def _raise_refusal(results: list[Any]) -> None:
    if refusal := refusal_among(results):
        answered(refusal)
