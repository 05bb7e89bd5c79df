"""What every protocol's handlers share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import grpc

from glyphgate.classifier import Answer
from glyphgate.engine.scheduler import Timing
from glyphgate.errors import InvalidInput
from glyphgate.server import tracing
from glyphgate.server.health import Health
from glyphgate.server.metrics import Metrics
from glyphgate.server.models import Models
from glyphgate.settings import MAX_TEXTS

Context = grpc.aio.ServicerContext[Any, Any]


@dataclass(frozen=True)
class Calls:
    models: Models
    metrics: Metrics
    health: Health

    async def classify(
        self, texts: Sequence[str], model: str, aggregation: str, context: Context
    ) -> list[Answer]:
        """For each text its prediction or its own error. Raises what fails the whole call."""
        if len(texts) > MAX_TEXTS:
            raise InvalidInput(
                f"the call has {len(texts):,} texts, over the limit of {MAX_TEXTS:,}"
            )
        cache, timing = self.models.find(model), Timing()
        try:
            answers = await cache.classify(list(texts), aggregation, deadline_of(context), timing)
        finally:
            tracing.texts_ran(timing, cache.classifier.name, len(texts))
        self.metrics.answered(cache.classifier, answers)
        return answers


def deadline_of(context: Context) -> float | None:
    """By `time.monotonic`."""
    remaining = context.time_remaining()
    return None if remaining is None else time.monotonic() + remaining
