"""The pipeline on an event loop: short calls share a batch, and a large one goes in parts."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from glyphgate.batching.cache import WindowCache
from glyphgate.batching.crowd import Crowd
from glyphgate.batching.dispatch import Dispatcher, Flight
from glyphgate.batching.flush_timer import FlushTimer
from glyphgate.batching.offload import INLINE_SIZE, compute, helper_for
from glyphgate.engine.planner import RESERVE
from glyphgate.engine.runner import SHORT, Outcome, Request, Timing, size_class
from glyphgate.errors import Expired, GlyphgateError, Overloaded
from glyphgate.pipeline.answers import Answers, Rows
from glyphgate.pipeline.escalation import Escalator
from glyphgate.pipeline.model import Model, Render, T, parts_of, raise_refusal, rendered, size_of
from glyphgate.pipeline.reader import Passages
from glyphgate.prediction import Explanation
from glyphgate.text.ragged import Indexes, span_sums

_NO_DEADLINE = 1e18


class Observer:
    """Sees each batch of answers, on the event loop. This one does nothing."""

    def answered(self, answers: Answers, rows: Rows) -> None:
        """These rows are final. Those that wait for the expert come later."""

    def escalated(self, model: str, results: Counter[str], seconds: float) -> None: ...


class Options(NamedTuple):
    """All that a call says besides its texts."""

    aggregation: str = ""
    deadline: float | None = None
    """By `time.monotonic`."""
    timing: Timing | None = None
    skip_expert: bool = False


@dataclass(slots=True)
class _Call:
    first: int
    end: int
    """Its rows of the group's texts."""
    options: Options
    results: "asyncio.Future[list[Any] | _Pending]"


class _Pending(NamedTuple):
    """What a call gets in place of its results, if some of its rows should go to the expert."""

    answers: Answers
    rows: Indexes
    results: list[Any]


@dataclass(slots=True, eq=False)
class _Group:
    """Texts that go through every step together."""

    any_label: int | None
    render: Render[Any]
    size_class: int = SHORT
    is_later_part: bool = False
    texts: list[str] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)
    size: int = 0
    left: int = 0
    """How many of the callers have gone."""
    task: "asyncio.Task[None] | None" = None
    passages: Passages | None = None
    flight: Flight | None = None

    def add(self, texts: Sequence[str], size: int, options: Options) -> _Call:
        first, results = len(self.texts), asyncio.get_running_loop().create_future()
        self.texts += texts
        self.size += size
        self.calls.append(_Call(first, len(self.texts), options, results))
        return self.calls[-1]

    def leave(self, call: _Call) -> None:
        self.left += 1
        if self.task and self.left == len(self.calls):
            self.task.cancel()
        elif self.flight and self.passages:
            self.flight.drop(*self.passages.firsts[[call.first, call.end]].tolist())

    def take_off(self, passages: Passages) -> Flight:
        calls, firsts, deadlines = self.calls, passages.firsts.tolist(), list[float]()
        if any(call.options.deadline is not None for call in calls):
            for call in calls:
                at = _NO_DEADLINE if call.options.deadline is None else call.options.deadline
                deadlines += [at] * (firsts[call.end] - firsts[call.first])
        beginning = 0 if self.is_later_part else len(calls)
        request = Request(passages.windows, self.size_class, deadlines or None, beginning)
        self.passages, self.flight = passages, Flight(request)
        for call in calls if self.left else ():
            if call.results.cancelled():
                self.flight.drop(firsts[call.first], firsts[call.end])
        return self.flight


class Pipeline:
    """For one pipeline on one event loop."""

    def __init__(
        self, model: Model, cache_size: int = 0, observers: Sequence[Observer] = ()
    ) -> None:
        self.model, self._observers = model, observers

        def cache() -> WindowCache | None:
            return WindowCache(cache_size, len(model.labels)) if cache_size else None

        self._dispatcher = Dispatcher(model.runner, cache())
        self._escalator = Escalator(model, model.expert, cache()) if model.expert else None
        # A group is let in or refused whole, so it must fit the room that short calls always have.
        self._most = min(INLINE_SIZE, int(model.settings.queue_tokens * RESERVE))
        self._open: dict[tuple[int | None, Render[Any]], _Group] = {}
        self._crowd, self._short_calls_running = Crowd(), 0
        self._timer = FlushTimer(self._crowd)

    async def classify(
        self, texts: Sequence[str], render: Render[T], options: Options
    ) -> list[T | GlyphgateError]:
        """For each text its answer or its own error. Raises what fails the whole call."""
        any_label, size = self.model.reader.any_label(options.aggregation), size_of(texts)
        if texts and size_class(size) == SHORT:
            group = self._group_with_room(any_label, render, size)
            self._timer.call_joined(options.deadline, self._flush)
            return await self._results(group, group.add(texts, size, options))
        results: list[T | GlyphgateError] = []
        for part in parts_of(texts):
            group = _Group(any_label, render, size_class(size), is_later_part=bool(results))
            call = group.add(part, size_of(part), options)
            self._start(group)
            results += await self._results(group, call)
        return results

    async def explain(self, text: str, options: Options) -> Explanation:
        model, size, deadline = self.model, size_of([text]), options.deadline
        helper, any_label = helper_for([text], size), model.reader.any_label(options.aggregation)

        def flight(request: Request) -> Flight:
            if deadline is not None:
                request.deadlines = [deadline] * len(request.windows)
            return Flight(request)

        passages = await compute(helper, model.reader.preprocess, [text], any_label)
        request = Request(passages.windows, size_class(size))
        outcome = await self._dispatcher.run(flight(request), helper)
        occlusion = await compute(helper, model.occlude, passages, outcome)
        outcome = await self._dispatcher.run(flight(occlusion.request))
        answers = await compute(helper, model.judge, occlusion.readings)
        if self._escalator and not options.skip_expert and len(rows := model.escalating(answers)):
            await self._escalator.consult(answers, rows, deadline)
        return await compute(helper, model.explanation, occlusion, outcome, answers)

    def _group_with_room(self, any_label: int | None, render: Render[Any], size: int) -> _Group:
        group = self._open.get((any_label, render))
        if group and group.size + size <= self._most:
            return group
        if group:
            self._flush()
        group = self._open[any_label, render] = _Group(any_label, render)
        return group

    def _flush(self) -> None:
        self._timer.cancel()
        groups, self._open = self._open.values(), {}
        for group in groups:
            if group.left < len(group.calls):
                self._short_calls_running += len(group.calls)
                self._start(group).add_done_callback(partial(self._short_group_ended, group))
        self._crowd.batch_began(self._short_calls_running)

    def _short_group_ended(self, group: _Group, _: object) -> None:
        self._short_calls_running -= len(group.calls)

    def _start(self, group: _Group) -> "asyncio.Task[None]":
        group.task = asyncio.create_task(self._answer(group))
        return group.task

    async def _answer(self, group: _Group) -> None:
        try:
            await self._run(group)
        except Exception as error:  # a fault of ours; its callers must not wait for ever
            for call in group.calls:
                if not call.results.done():
                    call.results.set_exception(error)

    async def _run(self, group: _Group) -> None:
        model, helper = self.model, helper_for(group.texts, group.size)
        passages = await compute(helper, model.reader.preprocess, group.texts, group.any_label)
        flight = group.take_off(passages)
        outcome = await self._dispatcher.run(flight, helper)
        group.flight = None
        if outcome.errors:
            self._note_overload(outcome)
        for call in group.calls if group.left else ():
            if call.results.cancelled():  # its rows hold filler, which must not be counted
                rows = range(call.first, call.end)
                passages.errors |= dict.fromkeys(rows, GlyphgateError("the caller has left"))
        answers, results = await compute(helper, self._judge, group, passages, outcome)
        pending = self._pending(group, answers) if answers and self._escalator else {}
        if answers:
            if flight.lookup and len(flight.lookup.keys) < len(passages.windows):
                firsts = passages.firsts
                answers.cached = span_sums(~flight.lookup.spared(), firsts[:-1], firsts[1:]) == 0
            final = answers.rows(without=[row for rows in pending.values() for row in rows])
            for observer in self._observers:
                observer.answered(answers, final)
        for call in group.calls:
            if timing := call.options.timing:
                timing.queued = timing.queued or outcome.timing.queued
                timing.started = timing.started or outcome.timing.started
                timing.finished = outcome.timing.finished
            if call.results.done():
                continue
            own = results[call.first : call.end]
            if answers and call.first in pending:
                call.results.set_result(_Pending(answers, pending[call.first], own))
            else:
                call.results.set_result(own)

    def _note_overload(self, outcome: Outcome) -> None:
        kinds, now = set(map(type, outcome.errors.values())), time.monotonic()
        if Overloaded in kinds:
            self._crowd.work_was_refused(now)
        elif Expired in kinds:
            self._crowd.work_expired(now, now - outcome.timing.queued)

    def _judge(
        self, group: _Group, passages: Passages, outcome: Outcome
    ) -> tuple[Answers | None, list[Any]]:
        """The answers, unless every text failed; and each text's own, or its error."""
        readings = self.model.reader.postprocess(passages, outcome)
        if len(readings.errors) == len(readings):
            return None, [readings.errors[row] for row in range(len(readings))]
        answers = self.model.judge(readings)
        return answers, rendered(answers, group.render)

    def _pending(self, group: _Group, answers: Answers) -> dict[int, Indexes]:
        """By the first row of each call, its rows for the expert."""
        if not len(rows := self.model.escalating(answers)):
            return {}
        bounds = rows.searchsorted([0, *(call.end for call in group.calls)]).tolist()
        return {
            call.first: rows[first:end]
            for call, first, end in zip(group.calls, bounds, bounds[1:], strict=False)
            if first < end and not call.options.skip_expert
        }

    async def _results(self, group: _Group, call: _Call) -> list[Any]:
        """Each call waits for the expert in its own task, so its neighbours do not."""
        try:
            found = await call.results
        except asyncio.CancelledError:
            group.leave(call)
            raise
        if not isinstance(found, _Pending):
            return raise_refusal(found)
        assert self._escalator
        (answers, rows, results), began = found, time.monotonic()
        raise_refusal(results)
        counts = await self._escalator.consult(answers, rows, call.options.deadline)
        for observer in self._observers:
            observer.escalated(self.model.name, counts, time.monotonic() - began)
            observer.answered(answers, rows)
        if not counts["answered"]:
            return results
        again = await compute(helper_for(group.texts, group.size), rendered, answers, group.render)
        return again[call.first : call.end]
