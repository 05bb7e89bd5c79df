"""A server has one auditor, in the engine's process. It takes audits and feedback."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from cachetools import LRUCache

from glyphgate.errors import InvalidInput
from glyphgate.review.receipt import Audit
from glyphgate.review.standing import Standings
from glyphgate.server.feedback import Feedback, FeedbackResult
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.activity import Activity, ActivityLog
from glyphgate.server.telemetry.counting import AUDITS, FEEDBACK, CallCounts

REMEMBERED_RECEIPTS, REMEMBERED_LABELS = 100_000, 1000
Publish = Callable[[Standings], Awaitable[None]]


class LocalAuditor:
    """That of a server without a ledger. It only counts feedback, in memory."""

    def __init__(self, settings: ServerSettings, counts: CallCounts) -> None:
        self._settings, self._counts = settings, counts
        self.standings = Standings(enforced=settings.tighten)
        self.activity_log = ActivityLog(counts)
        self._models: list[ModelUpdate] = []
        self._seen: LRUCache[str, bool] = LRUCache(REMEMBERED_RECEIPTS)

    def expect(self, updates: Iterable[ModelUpdate]) -> None:
        """Sets the model versions whose promises are checked."""
        self._models = [update for update in updates if update.role != "shadow"]

    def record(self, audits: Sequence[Audit]) -> None:
        """Such a server draws none."""

    async def add_feedback(self, feedback: Feedback) -> FeedbackResult:
        model, outcome = feedback.model, await self._store(feedback)
        if outcome.counted:
            result = "right" if feedback.right else "wrong"
            audits_label = feedback.audit and feedback.branch_right is None
            self._counts.add(FEEDBACK, 1, model, str(audits_label).lower(), result)
            if audits_label:
                self._counts.add(AUDITS, 1, model, feedback.version, feedback.label, result)
        return outcome

    async def activity(self) -> Activity:
        return self.activity_log.last_day()

    async def reopen(self, model: str) -> list[str]:
        """Gives the model's versions that audits had contradicted."""
        raise InvalidInput(
            "this server has no ledger; call one that has the --ledger or --audit-share of those "
            "whose gate is closed"
        )

    async def start(self, publish: Publish) -> None:
        self._publish = publish

    async def run(self) -> None:
        """Its work in the background."""

    async def close(self) -> None:
        """Writes what waits."""

    async def _store(self, feedback: Feedback) -> FeedbackResult:
        is_new, self._seen[feedback.receipt] = feedback.receipt not in self._seen, True
        if is_new and feedback.new_labels:
            labels = dict(self.standings.new_labels)
            own = labels.get(feedback.model, Counter()) + Counter(feedback.new_labels)
            labels[feedback.model] = Counter(dict(own.most_common(REMEMBERED_LABELS)))
            self.standings = replace(self.standings, new_labels=labels)
            await self._publish(self.standings)
        return FeedbackResult(is_new and not feedback.audit, feedback.audit)
