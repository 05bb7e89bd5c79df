"""What every protocol's handlers share."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import grpc

from glyphgate.batching.group import Options
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.pipeline.model import Render, T
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.review.journal import Journal
from glyphgate.server.feedback import Auditor
from glyphgate.server.models.registry import Models, ServedModel
from glyphgate.server.telemetry import tracing
from glyphgate.server.telemetry.counting import CallCounts
from glyphgate.settings import MAX_TEXTS

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
Context = grpc.aio.ServicerContext[Any, Any]
Handler = Callable[[Any, float | None], Awaitable[Any]]
"""From a request and its deadline to the response, or its bytes."""


@dataclass
class Calls:
    models: Models
    counts: CallCounts
    auditor: Auditor
    journal: Journal | None = None
    ready: bool = False
    live: bool = True

    async def classify(
        self,
        texts: Sequence[str],
        model: ServedModel | Pipeline,
        render: Render[T],
        options: Options,
    ) -> list[T | GlyphgateError]:
        """For each text its answer or its own error. Raises what fails the whole call."""
        if len(texts) > MAX_TEXTS:
            raise InvalidInput(
                f"the call has {len(texts):,} texts, over the limit of {MAX_TEXTS:,}"
            )
        if not (timing := tracing.new_timing()):
            return await model.classify(texts, render, options)
        try:
            return await model.classify(texts, render, options._replace(timing=timing))
        finally:
            tracing.texts_ran(timing, model.model.name, len(texts))


def deadline_of(context: Context) -> float | None:
    """By `time.monotonic`."""
    remaining = context.time_remaining()
    return None if remaining is None else time.monotonic() + remaining


def our_fault(method: str) -> GlyphgateError:
    """Logs the exception that is being handled, and gives what its caller may know."""
    log.exception("a call failed", extra={"method": method})
    return GlyphgateError("the server failed; its log has the cause")
