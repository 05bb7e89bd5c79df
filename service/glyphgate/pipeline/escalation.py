"""Asks the expert from an event loop. Whatever goes wrong, the first answer stands."""

import asyncio
import time
from collections import Counter

from glyphgate.batching.cache import WindowCache
from glyphgate.batching.dispatch import Dispatcher, Flight
from glyphgate.batching.offload import compute, helper_for
from glyphgate.errors import Expired, Overloaded
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.expert import Expert, hardest_parts
from glyphgate.pipeline.model import Model, size_of
from glyphgate.text.ragged import Indexes

RESULTS = ("answered", "queue_full", "deadline", "failed")
LONGEST_WAIT = 30.0  # for a caller who set no deadline
_SKIPS: dict[type, str] = {Overloaded: "queue_full", Expired: "deadline"}
# What is kept of the time left, for the answer to reach its caller.
_SPARE_SHARE, _SPARE_SECONDS = 0.2, 0.03


class Escalator:
    def __init__(self, model: Model, expert: Expert, cache: WindowCache | None) -> None:
        self._model, self._expert = model, expert
        self._dispatcher = Dispatcher(expert.runner, cache)

    async def consult(
        self, answers: Answers, rows: Indexes, deadline: float | None
    ) -> Counter[str]:
        """Changes those rows of `answers`, and counts them by each of `RESULTS`."""
        now, expert = time.monotonic(), self._expert
        left = (
            LONGEST_WAIT
            if deadline is None
            else (deadline - now) * (1 - _SPARE_SHARE) - _SPARE_SECONDS
        )
        left = min(left, LONGEST_WAIT)
        if left <= 0:
            return Counter(deadline=len(rows))
        texts = hardest_parts(answers.readings, rows)
        helper = helper_for(texts, size_of(texts))
        passages = await compute(helper, expert.prepare, texts)
        request = expert.request(passages, self._model.settings.expert_wait, now + left)
        try:
            running = self._dispatcher.run(Flight(request), helper)
            outcome = await asyncio.wait_for(running, now + left - time.monotonic())
        except asyncio.TimeoutError:
            return Counter(deadline=len(rows))
        errors = self._model.reconsider(answers, rows, passages, outcome)
        skipped = Counter(_SKIPS.get(type(error), "failed") for error in errors.values())
        return skipped + Counter(answered=len(rows) - len(errors))
