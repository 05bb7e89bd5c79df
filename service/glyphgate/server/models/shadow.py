"""Runs another version on a sample of a model's texts, and counts how often the two agree."""

import asyncio
import logging
import random
import time

import numpy as np

from glyphgate.batching.dispatch import Dispatcher, Flight
from glyphgate.batching.offload import compute, helper_for
from glyphgate.engine.runner import Request
from glyphgate.pipeline.answers import Answers, Rows
from glyphgate.pipeline.expert import hardest_parts
from glyphgate.pipeline.model import Model, size_of
from glyphgate.server.telemetry.counting import SHADOWED, CallCounts

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.25  # after the device was busy; even a refused text has to be tokenized
# A device can be idle because the front end is at its limit, so the shadow takes little of either.
_MOST_CHARACTERS, _REST = 256, 20


class Shadow:
    """It has one batch on its way at most, and only the device's idle time."""

    def __init__(self, model: Model, share: float, counts: CallCounts) -> None:
        self.model, self._share, self._counts = model, share, counts
        self._dispatcher = Dispatcher(model.runner)
        self._running: asyncio.Task[None] | None = None
        for result in ("agree", "differ", "skipped"):
            self._count(result, 0)

    def follow(self, answers: Answers, rows: Rows) -> None:
        if random.random() >= self._share:
            return
        sampled = np.arange(len(answers.readings))[rows].tolist()
        if self._running and not self._running.done():
            self._count("skipped", len(sampled))
        elif sampled:
            self._running = asyncio.create_task(self._compare(answers, sampled))

    async def _compare(self, answers: Answers, rows: list[int]) -> None:
        # Of a large batch it takes the start, so that it never holds the front end for long.
        sizes = np.cumsum([len(answers.readings.texts.originals[row]) + 1 for row in rows])
        taken = rows[: max(int(sizes.searchsorted(_MOST_CHARACTERS)), 1)]
        began = time.monotonic()
        try:
            agreed = await self._agreements(answers, taken)
        except Exception:  # a shadow is there to be tried, and may be wrong in any way
            log.exception("the shadow failed")
            agreed = []
        self._count("agree", agreed.count(True))
        self._count("differ", agreed.count(False))
        self._count("skipped", len(rows) - len(agreed))
        await asyncio.sleep(_REST * (time.monotonic() - began) if agreed else _PAUSE_SECONDS)

    async def _agreements(self, answers: Answers, rows: list[int]) -> list[bool]:
        model, live, label = self.model, answers.model, answers.readings.any_label
        name = None if label is None else live.task.labels[label]
        any_label = model.reader.any_label(f"any:{name}" if name in model.labels else "mean")
        texts = [answers.readings.texts.originals[row] for row in rows]
        helper = helper_for(texts, size_of(texts))
        passages = await compute(helper, model.reader.preprocess, texts, any_label)
        outcome = await self._dispatcher.run(Flight(Request(passages.windows, patience=0.0)))
        if outcome.errors or passages.errors:
            return []
        own = await compute(
            helper, lambda: model.judge(model.reader.postprocess(passages, outcome))
        )
        if model.expert and len(doubtful := model.escalating(own)):
            again = model.expert.prepare(hardest_parts(own.readings, doubtful))
            flight = Flight(model.expert.request(again, patience=0.0))
            if model.reconsider(
                own, doubtful, again, await Dispatcher(model.expert.runner).run(flight)
            ):
                return []
        return [
            set(own.model.names(said)) == set(live.names(answers.labels[row]))
            for said, row in zip(own.labels, rows, strict=True)
        ]

    def _count(self, result: str, texts: int) -> None:
        self._counts.add(SHADOWED, texts, self.model.name, self.model.bundle.version, result)
