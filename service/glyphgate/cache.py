"""Answers that were already given, and calls that are already on their way."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from glyphgate.classifier import Answer, Classifier
from glyphgate.engine.scheduler import Timing
from glyphgate.errors import Expired
from glyphgate.prediction import Prediction

CHARACTERS_PER_ENTRY = 256  # a longer text counts as several entries, which bounds the memory


@dataclass(slots=True)
class _Flight:
    task: "asyncio.Task[list[Answer]]"
    callers: int = 0


class AnswerCache:
    """For one classifier on one event loop. A reload makes a new one, so nothing goes stale."""

    def __init__(
        self, classifier: Classifier, size: int, count_hits: Callable[[int], None]
    ) -> None:
        self.classifier, self._count_hits = classifier, count_hits
        self._answers: LRUCache[tuple[str, str], Prediction] = LRUCache(size, _entries)
        self._flights: dict[tuple[tuple[str, ...], str], _Flight] = {}

    async def classify(
        self, texts: Sequence[str], aggregation: str, deadline: float | None, timing: Timing
    ) -> list[Answer]:
        if not self._answers.maxsize or not texts:
            return await self.classifier.classify_async(texts, aggregation, deadline, timing)
        known: dict[str, Answer] = {
            text: kept for text in texts if (kept := self._answers.get((text, aggregation)))
        }
        missing = tuple(dict.fromkeys(text for text in texts if text not in known))
        if missing:
            answers = await self._share(missing, aggregation, deadline, timing)
            for text, answer in zip(missing, answers, strict=True):
                known[text] = answer
                if isinstance(answer, Prediction) and _entries(answer) <= self._answers.maxsize:
                    self._answers[text, aggregation] = answer
        if len(missing) < len(texts):
            self._count_hits(len(texts) - len(missing))
        return [known[text] for text in texts]

    async def _share(
        self, texts: tuple[str, ...], aggregation: str, deadline: float | None, timing: Timing
    ) -> list[Answer]:
        """Joins an identical call in flight. The work is dropped when its last caller leaves."""
        key = texts, aggregation
        joined = key in self._flights
        if not joined:
            work = self.classifier.classify_async(texts, aggregation, deadline, timing)
            self._flights[key] = _Flight(asyncio.create_task(work))
        flight = self._flights[key]
        flight.callers += 1
        try:
            answers = await asyncio.shield(flight.task)
        except Expired:
            if not joined:
                raise
            # That was the first caller's deadline, not this one's.
            return await self.classifier.classify_async(texts, aggregation, deadline, timing)
        finally:
            flight.callers -= 1
            if not flight.callers:
                del self._flights[key]
                flight.task.cancel()
        if joined:
            self._count_hits(len(texts))
        return answers


def _entries(prediction: Prediction) -> int:
    return 1 + prediction.windows[-1].end // CHARACTERS_PER_ENTRY
