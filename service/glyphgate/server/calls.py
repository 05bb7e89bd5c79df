"""What every protocol's handlers share."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from glyphgate.batching.group import Options
from glyphgate.batching.replies import Cancel, Reply, reply_with
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import Render, T
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.review.clock import DAY
from glyphgate.review.journal import Journal
from glyphgate.review.records import LONGEST_ID, TextWithId
from glyphgate.review.segments import Segments
from glyphgate.server.access import ApiKeys
from glyphgate.server.admission import Admission
from glyphgate.server.feedback import Auditor, AuditRecorder
from glyphgate.server.models.registry import Models, ServedModel
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry import tracing
from glyphgate.server.telemetry.counting import JOURNAL, CallCounts
from glyphgate.settings import MAX_TEXTS

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
Deadline = float | None
"""By `time.monotonic`."""
Writer = Callable[[Answers, Any], list[T]]
"""Writes each answer of a batch in one output format. It takes one option, such as `top_scores`."""


class Calls:
    """The state of one front end, which its gRPC and HTTP servers both read."""

    def __init__(self, settings: ServerSettings, counts: CallCounts, auditor: Auditor) -> None:
        self.settings, self.counts, self.auditor = settings, counts, auditor
        self.journal = None
        if settings.journal:
            span = min(settings.kept_seconds / 30, DAY)
            files = Segments(settings.journal, settings.journal_size, settings.workers, span)
            self.journal = Journal(files, lambda result, count: counts.add(JOURNAL, count, result))
        recorder = AuditRecorder(auditor) if settings.audit_share else None
        # In this order, an audit's time in the ledger is never after its time in the journal.
        self.models = Models(counts, [one for one in (recorder, self.journal) if one])
        self.admission, self.keys = Admission(settings.inflight_bytes), ApiKeys()
        self.ready, self.live = False, True

    def with_ids(self, texts: list[str], ids: Sequence[str]) -> list[str]:
        """The texts, each with its caller's id for the journal."""
        if not ids:
            return texts
        if len(ids) != len(texts):
            raise InvalidInput(
                f"the call has {len(texts):,} texts and {len(ids):,} ids; give each text one, "
                "which may be empty"
            )
        if max(map(len, ids)) > LONGEST_ID:
            raise InvalidInput(f"an id is over the limit of {LONGEST_ID} characters")
        return list(map(TextWithId.of, texts, ids)) if self.journal else texts

    async def answer(
        self, request: Any, texts: Sequence[str], write: Writer[T], deadline: Deadline
    ) -> list[T | GlyphgateError]:
        """`classify`, with the model and the options that a request of our own API names."""
        model, render = self.models.find(request.model), renderer(write, request.top_scores)
        return await self.classify(texts, model, render, _options(request, deadline))

    def submit(
        self, request: Any, text: str, write: Writer[T], deadline: Deadline, reply: Reply
    ) -> Cancel:
        """`answer` for a request with one text. It needs no task, unless the call is traced."""
        if tracing.is_on():
            return reply_with(self.answer(request, [text], write, deadline), reply)
        options, render = _options(request, deadline), renderer(write, request.top_scores)
        pipeline = self.models.find(request.model).pipeline_for(text, options.aggregation)
        return pipeline.submit([text], render, options, reply)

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


def _options(request: Any, deadline: Deadline) -> Options:
    return Options(request.aggregation, deadline, None, request.skip_expert)


@lru_cache(256)
def renderer(write: Writer[T], option: object) -> Render[T]:
    """One object for each pair, so that calls which ask for the same output share a batch."""
    return lambda answers: write(answers, option)


def internal_error(method: str, fault: Exception) -> GlyphgateError:
    """Logs a fault of ours, and gives what the caller may know of it."""
    log.error("a call failed", exc_info=fault, extra={"method": method})
    return GlyphgateError("the server failed; its log has the cause")
