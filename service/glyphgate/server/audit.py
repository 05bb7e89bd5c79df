"""Writes audits and verdicts to the ledger, and holds each version to its promise.

A server has one auditor, in the engine's process. Only `Feedback` ever waits for the database.
"""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from cachetools import LRUCache
from platformdirs import user_state_path

from glyphgate.errors import GlyphgateError, SettingsError, Unavailable
from glyphgate.review.receipt import Audit
from glyphgate.review.records import LEDGER_FILE
from glyphgate.review.standing import Promises, Standings, Version, live_error, tighten
from glyphgate.server.feedback import Feedback, FeedbackResult
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.counting import AUDITS, AUDITS_DROPPED, FEEDBACK, CallCounts

if TYPE_CHECKING:
    from glyphgate.review.ledger import Ledger

log = logging.getLogger(__name__)

T = TypeVar("T")
MOST_WAITING_AUDITS = 100_000
REMEMBERED_RECEIPTS = 100_000
WRITE_SECONDS, RETRY_SECONDS, TIMEOUT_SECONDS, EXPIRY_SECONDS = 0.2, 1.0, 5.0, 600.0
READ_SECONDS = 1.0
"""How often to check whether another replica has tightened a gate."""
BUSY_SHARE, IDLE_SHARE = 0.05, 0.004
"""The share of a core that judging audits may use while verdicts arrive, and while none do."""
SETTLE_SECONDS = 15.0
"""How long a tightening waits while verdicts still arrive, as more may support a threshold."""


class LocalAuditor:
    def __init__(self, settings: ServerSettings, counts: CallCounts) -> None:
        self._ledger, self._counts = _open_ledger(settings), counts
        self._thread = ThreadPoolExecutor(1, "ledger")
        self.standings = Standings(enforced=settings.tighten)
        self._promises: dict[Version, Promises] = {}
        self._waiting: list[Audit] = []
        self._seen: LRUCache[str, bool] = LRUCache(REMEMBERED_RECEIPTS)
        self._verdicts: dict[asyncio.Future[bool], Feedback] = {}
        self._committing = asyncio.Lock()
        self._checked: dict[Version, int] = {}
        self._broken_since: dict[Version, float] = {}
        self._read_at = self._expire_at = self._judged_at = self._judging_seconds = 0.0
        self._has_changes = True

    def expect(self, updates: Iterable[ModelUpdate]) -> None:
        """Sets the model versions whose promises are checked."""
        models = [update.model for update in updates if update.role != "shadow"]
        self._promises = {one.version_key: one.promises for one in models}
        self._has_changes = True

    def record(self, audits: Sequence[Audit]) -> None:
        if len(self._waiting) < MOST_WAITING_AUDITS:
            self._waiting += audits
        else:
            self._counts.add(AUDITS_DROPPED, len(audits))

    async def add_feedback(self, feedback: Feedback) -> FeedbackResult:
        model, receipt, is_audit = feedback.model, feedback.receipt, feedback.audit
        if ledger := self._ledger:
            try:
                outcome = await asyncio.wait_for(self._store(ledger, feedback), TIMEOUT_SECONDS)
            except (GlyphgateError, asyncio.TimeoutError):
                raise Unavailable("the ledger does not answer; send the feedback again") from None
        else:
            outcome = FeedbackResult(receipt not in self._seen and not is_audit, is_audit)
            self._seen[receipt] = True
        if outcome.counted:
            result = "right" if feedback.right else "wrong"
            self._counts.add(FEEDBACK, 1, model, str(is_audit).lower(), result)
            if is_audit:
                self._counts.add(AUDITS, 1, model, feedback.version, feedback.label, result)
        return outcome

    async def start(self, publish: Callable[[Standings], Awaitable[None]]) -> None:
        """Restores tightened gates before the first call. A remote database may still be down."""
        self._publish = publish
        if not (ledger := self._ledger):
            return
        try:
            await asyncio.wait_for(self._read(ledger), TIMEOUT_SECONDS)
        except (Unavailable, asyncio.TimeoutError) as error:
            if ledger.is_file and isinstance(error, Unavailable):
                raise SettingsError(f"{ledger.name}: {error}; give another as --ledger") from error
            await self._note_failure(ledger, error)

    async def run(self) -> None:
        while ledger := self._ledger:
            await asyncio.sleep(WRITE_SECONDS)
            try:
                await asyncio.wait_for(self._keep_up(ledger), 3 * TIMEOUT_SECONDS)
            except Exception as error:  # whatever it is, the next try may pass
                await self._note_failure(ledger, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        if self._ledger:
            with suppress(GlyphgateError, asyncio.TimeoutError):
                await asyncio.wait_for(self._write(self._ledger), RETRY_SECONDS)

    async def _keep_up(self, ledger: "Ledger") -> None:
        await self._write(ledger)
        if (now := time.monotonic()) >= self._read_at:
            await self._read(ledger)
        if now >= self._expire_at:
            self._expire_at = now + EXPIRY_SECONDS
            await self._in_thread(ledger.expire, time.time())

    async def _write(self, ledger: "Ledger") -> None:
        audits, self._waiting = self._waiting, []
        try:
            while audits:
                await self._in_thread(ledger.add_audits, audits[:2000])
                del audits[:2000]
        finally:
            self._waiting[:0] = audits

    async def _store(self, ledger: "Ledger", feedback: Feedback) -> FeedbackResult:
        if not (is_known := not feedback.audit):
            await self._write(ledger)
            if not (is_known := await self._in_thread(ledger.has_audit, feedback.receipt)):
                await asyncio.sleep(1.5 * WRITE_SECONDS)  # another replica may be about to write it
                is_known = await self._in_thread(ledger.has_audit, feedback.receipt)
        if feedback.draw:  # first, or the verdict would count among audits that nobody has seen
            await self._in_thread(ledger.hand_out, feedback.draw, feedback.receipt)
        is_new = await self._commit(ledger, feedback)
        self._has_changes |= feedback.audit
        return FeedbackResult(is_new and is_known, not is_known)

    async def _commit(self, ledger: "Ledger", feedback: Feedback) -> bool:
        """Whether the verdict is new. Those that wait together share one write to the disk."""
        is_new: asyncio.Future[bool] = asyncio.Future()
        self._verdicts[is_new] = feedback
        try:
            async with self._committing:
                if not is_new.done():
                    waiting = {own: one for own, one in self._verdicts.items() if not own.done()}
                    verdicts = [(one.receipt, not one.right) for one in waiting.values()]
                    results = await self._in_thread(ledger.add_verdicts, verdicts)
                    for own, result in zip(waiting, results, strict=True):
                        own.set_result(result)
        finally:
            del self._verdicts[is_new]
        return is_new.result()

    async def _read(self, ledger: "Ledger") -> None:
        now = time.monotonic()
        self._read_at = now + READ_SECONDS
        pause = self._judging_seconds / IDLE_SHARE
        if self._has_changes or self._broken_since:
            pause = min(self._judging_seconds / BUSY_SHARE, SETTLE_SECONDS)
        is_due = now >= self._judged_at + pause
        if not is_due and await self._in_thread(ledger.tightenings) == self.standings.tightenings:
            return
        self._judged_at, self._has_changes = now, False
        standings = await self._in_thread(self._judge, ledger, self._promises)
        if self.standings.ledger == "down":
            log.info("the ledger answers again", extra={"ledger": ledger.name})
        await self._activate(standings)

    def _judge(self, ledger: "Ledger", promises: dict[Version, Promises]) -> Standings:
        """On the ledger's thread."""
        began = time.thread_time()
        tightenings, errors, broken_since = ledger.tightenings(), {}, {}
        for version, own in promises.items():
            samples, earlier, now = ledger.samples(version), tightenings.get(version), time.time()
            if error := live_error(samples):
                errors[version] = error
            verdicts = sum(int(one.checked.sum()) for one in samples)
            is_settled, self._checked[version] = self._checked.get(version) == verdicts, verdicts
            if found := tighten(samples, own, earlier.threshold if earlier else 0.0):
                since = self._broken_since.get(version, now)
                if is_settled or now - since > SETTLE_SECONDS:
                    ledger.add_tightening(version, found)
                    tightenings[version] = found
                else:
                    broken_since[version] = since
        self._broken_since, self._judging_seconds = broken_since, time.thread_time() - began
        return replace(self.standings, errors=errors, tightenings=tightenings, ledger="up")

    async def _activate(self, standings: Standings) -> None:
        if standings == self.standings:
            return
        await self._publish(standings)
        before, self.standings = self.standings, standings
        for version in self._promises:
            if (cause := standings.breach(version)) != before.breach(version):
                fields = {"model": version[0], "version": version[1], "cause": cause}
                raised = {"raised_threshold": standings.raised_threshold(version)}
                log.warning("audits contradict the promise", extra=fields | raised)

    async def _note_failure(self, ledger: "Ledger", error: Exception) -> None:
        if self.standings.ledger != "down":
            fields = {"ledger": ledger.name, "cause": str(error) or "it is too slow"}
            is_clear = isinstance(error, GlyphgateError | asyncio.TimeoutError)
            log.error("the ledger does not answer", extra=fields, exc_info=not is_clear)
        self._has_changes = True
        await self._activate(replace(self.standings, ledger="down"))

    async def _in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)


def _open_ledger(settings: ServerSettings) -> "Ledger | None":
    """A server that draws no audits makes no file, but uses one left by an earlier run."""
    path = (settings.journal or user_state_path("glyphgate", False)) / LEDGER_FILE
    if not (settings.ledger or settings.audit_share or os.path.exists(path)):  # noqa: PTH110 (it never raises)
        return None
    from glyphgate.review.ledger import Ledger  # its library takes memory

    if not settings.ledger:
        with suppress(OSError):  # opening the file says what is wrong
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
    return Ledger(settings.ledger or path, settings.gate)
