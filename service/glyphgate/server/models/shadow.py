"""Runs another version on a sample of a model's texts, and counts how often the two agree."""

import asyncio
import logging
import random
import time
from itertools import compress

import numpy as np

from glyphgate.batching.group import Options
from glyphgate.errors import GlyphgateError
from glyphgate.gate.scorers import EXPERT_RUNG, MODEL_RUNG
from glyphgate.pipeline.answers import Answers, verdicts_of
from glyphgate.pipeline.model import Model
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.server.telemetry.counting import SHADOWED, CallCounts
from glyphgate.text.ragged import Indexes

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.25  # after the device was busy; even a refused text has to be tokenized
# A device can be idle because the front end is at its limit, so the shadow takes little of either.
_MOST_CHARACTERS, _REST_FACTOR = 256, 20


class Shadow:
    """It runs at most one batch at a time, and only while the device is idle."""

    def __init__(self, model: Model, share: float, counts: CallCounts) -> None:
        self.model, self._share, self._counts = model, share, counts
        self._pipeline = Pipeline(model)
        self._running: asyncio.Task[None] | None = None
        self._count([], 0)

    def follow(self, answers: Answers, rows: Indexes) -> None:
        if random.random() >= self._share:
            return
        sampled = np.arange(len(answers.readings))[rows].tolist()
        if self._running and not self._running.done():
            self._count([], len(sampled))
        elif sampled:
            self._running = asyncio.create_task(self._compare(answers, sampled))

    async def _compare(self, answers: Answers, rows: list[int]) -> None:
        # Of a large batch it takes the start, so that it never holds the front end for long.
        sizes = np.cumsum([len(answers.readings.texts.originals[row]) + 1 for row in rows])
        taken = rows[: max(int(sizes.searchsorted(_MOST_CHARACTERS)), 1)]
        began, agreed = time.monotonic(), []
        try:
            agreed = await self._agreements(answers, taken)
        except GlyphgateError:  # the device is busy
            pass
        except Exception:  # a shadow is there to be tried, and may be wrong in any way
            log.exception("the shadow failed")
        self._count(agreed, len(rows))
        await asyncio.sleep(_REST_FACTOR * (time.monotonic() - began) if agreed else _PAUSE_SECONDS)

    async def _agreements(self, live: Answers, rows: list[int]) -> list[bool]:
        label = live.readings.any_label
        name = None if label is None else live.model.task.labels[label]
        aggregation = f"any:{name}" if name in self.model.labels else "mean"
        options = Options(aggregation, max_wait=0.0, expert_wait=0.0)
        texts = [live.readings.texts.originals[row] for row in rows]
        rungs = await self._pipeline.answer(texts, options)
        own, task = verdicts_of(rungs), self.model.task
        called = [one.decisions.climbing.sum() for one in rungs if one.decisions.rung == MODEL_RUNG]
        if sum(called) > np.count_nonzero(own.rungs == EXPERT_RUNG):
            return []  # its expert had no turn
        return [
            set(compress(task.labels, said)) == set(live.model.names(live.labels[row]))
            for said, row in zip(task.members(own.labels), rows, strict=True)
        ]

    def _count(self, agreed: list[bool], texts: int) -> None:
        counts = agreed.count(True), agreed.count(False), texts - len(agreed)
        for result, count in zip(("agree", "differ", "skipped"), counts, strict=True):
            self._counts.add(SHADOWED, count, self.model.name, self.model.bundle.version, result)
