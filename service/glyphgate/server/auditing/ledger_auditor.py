"""Writes audits and verdicts to the ledger, and tells the front ends what it says of each gate.

No call to classify waits for the database.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from platformdirs import user_state_path

from glyphgate.errors import GlyphgateError, SettingsError, Unavailable
from glyphgate.review.carry_over import carry_over
from glyphgate.review.clock import expiry_interval
from glyphgate.review.database import UnusableFile
from glyphgate.review.judge import Judge
from glyphgate.review.ledger import Ledger
from glyphgate.review.receipt import Audit, Verdict
from glyphgate.review.records import LEDGER_FILE
from glyphgate.review.standing import (
    UNREAD,
    Audited,
    BranchesOf,
    GateState,
    Promises,
    Standings,
    Version,
)
from glyphgate.server.auditing.auditor import LocalAuditor, Publish
from glyphgate.server.feedback import Feedback, FeedbackResult
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.counting import AUDITS_DROPPED, CallCounts

log = logging.getLogger(__name__)

T = TypeVar("T")
MOST_WAITING_AUDITS, AUDITS_AT_ONCE = 100_000, 2000
WRITE_SECONDS, RETRY_SECONDS, TIMEOUT_SECONDS = 0.2, 1.0, 5.0
READ_SECONDS = 1.0
"""How often to check whether another replica has changed a gate."""
BUSY_SHARE, IDLE_SHARE = 0.05, 0.004
"""The share of a core that judging audits may use while verdicts arrive, and while none do."""
SETTLE_SECONDS = 15.0


class LedgerAuditor(LocalAuditor):
    def __init__(self, settings: ServerSettings, counts: CallCounts) -> None:
        super().__init__(settings, counts)
        path = user_state_path("glyphgate", False) / LEDGER_FILE
        if not settings.ledger:
            with suppress(OSError):  # opening the file says what is wrong
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._ledger = Ledger(settings.ledger or path, settings.gate)
        self._name, self._judge = self._ledger.database.name, Judge(self._ledger, SETTLE_SECONDS)
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._fits: dict[Version, str] = {}
        self._waiting: list[Audit] = []
        self._verdicts: dict[asyncio.Future[bool], Feedback] = {}
        self._committing, self._reading, self._writing = (asyncio.Lock() for _ in range(3))
        self._read_at = self._expire_at = self._judged_at = self._judging_seconds = 0.0
        self._expired_at = time.monotonic()
        self._has_changes, self._has_read = True, False

    def expect(self, updates: Iterable[ModelUpdate]) -> None:
        super().expect(updates)
        fits = {(name, own.version): own.fit_id for name, own, _ in self._audited()}
        self._fits = self._fits | fits
        self._has_changes = True

    def record(self, audits: Sequence[Audit]) -> None:
        if len(self._waiting) < MOST_WAITING_AUDITS:
            self._waiting += audits
        else:
            self._counts.add(AUDITS_DROPPED, len(audits))

    async def reopen(self, model: str) -> list[str]:
        # A canary keeps the name that its model had when it was loaded, so only the slot is sure.
        slots = {update.slot for update in self._models if model in update.names}
        own = [audited for _, audited, _ in self._audited(slots)]

        async def reopen() -> list[str]:
            await self._read_gates()
            await self._write()  # or the audits that wait would count as later ones
            await self._in_thread(self._ledger.add_versions, self._fits)
            fits = await self._in_thread(self._judge.reopen, [one.fit_id for one in own])
            await self._judge_gates()
            reopened = (one for one in own if one.fit_id in fits)
            bundles = (one.bundle if isinstance(one, BranchesOf) else one for one in reopened)
            return list(dict.fromkeys(bundle.version for bundle in bundles))

        return await _in_time(reopen(), "try again")

    async def start(self, publish: Publish) -> None:
        """Restores tightened gates before the first call, or else holds every answer back."""
        await super().start(publish)
        try:
            await asyncio.wait_for(self._keep_up(), TIMEOUT_SECONDS)
        except UnusableFile as error:
            raise SettingsError(f"{self._name}: {error}; give another as --ledger") from error
        except (Unavailable, asyncio.TimeoutError) as error:
            await self._note_failure(error)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(WRITE_SECONDS)
            try:
                await asyncio.wait_for(self._keep_up(), 3 * TIMEOUT_SECONDS)
            except Exception as error:  # whatever it is, the next try may pass
                await self._note_failure(error)
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        with suppress(GlyphgateError, asyncio.TimeoutError):
            await asyncio.wait_for(self._write(), RETRY_SECONDS)

    def _audited(self, slots: set[int] | None = None) -> Iterator[tuple[str, Audited, Promises]]:
        """Those of these slots or of all, each with its model's name."""
        for model in (one.model for one in self._models if slots is None or one.slot in slots):
            yield model.name, model.bundle, model.promises
            if model.bundle.manifest.gate.branch:
                yield model.name, BranchesOf(model.bundle), model.branch_promises

    async def _keep_up(self) -> None:
        """It reads first, so that a ledger which takes no writes still tells of its gates."""
        if is_read_due := (now := time.monotonic()) >= self._read_at:
            self._read_at = now + READ_SECONDS
            await self._read_gates()
        if now >= self._expire_at:
            kept, elapsed = self._settings.kept_seconds, now - self._expired_at
            self._expired_at, self._expire_at = now, now + expiry_interval(kept)
            await self._in_thread(self._ledger.expire, kept, time.time(), elapsed)
        await self._write()
        pause = self._judging_seconds / IDLE_SHARE
        if self._has_changes or self._judge.waiting_since:
            pause = min(self._judging_seconds / BUSY_SHARE, SETTLE_SECONDS)
        if is_read_due and now >= self._judged_at + pause:
            await self._judge_gates()

    async def _write(self) -> None:
        """Once it returns, the ledger has every audit from before it was called."""
        async with self._writing:
            audits, self._waiting = self._waiting, []
            try:
                while audits:
                    await self._in_thread(self._ledger.add_audits, audits[:AUDITS_AT_ONCE])
                    del audits[:AUDITS_AT_ONCE]
            finally:
                self._waiting[:0] = audits

    async def _store(self, feedback: Feedback) -> FeedbackResult:
        return await _in_time(self._store_verdict(feedback), "send the feedback again")

    async def _store_verdict(self, feedback: Feedback) -> FeedbackResult:
        ledger = self._ledger
        if not (is_known := not feedback.audit):
            await self._write()
            if not (is_known := await self._in_thread(ledger.has_audit, feedback.receipt)):
                await asyncio.sleep(1.5 * WRITE_SECONDS)  # another replica may be about to write it
                is_known = await self._in_thread(ledger.has_audit, feedback.receipt)
        if feedback.draw:  # first, or the verdict would count among audits that nobody has seen
            await self._in_thread(ledger.hand_out, feedback.draw, feedback.receipt)
        is_new = await self._commit(feedback)
        self._has_changes |= feedback.audit or bool(feedback.new_labels)
        return FeedbackResult(is_new and is_known, not is_known)

    async def _commit(self, feedback: Feedback) -> bool:
        """Whether the verdict is new. Those that wait together share one write to the disk."""
        is_new: asyncio.Future[bool] = asyncio.Future()
        self._verdicts[is_new] = feedback
        try:
            async with self._committing:
                if not is_new.done():
                    waiting = {own: one for own, one in self._verdicts.items() if not own.done()}
                    verdicts = list(map(_verdict, waiting.values()))
                    results = await self._in_thread(self._ledger.add_verdicts, verdicts)
                    for own, result in zip(waiting, results, strict=True):
                        own.set_result(result)
        finally:
            del self._verdicts[is_new]
        return is_new.result()

    async def _read_gates(self) -> None:
        if not self._has_read and (journal := self._settings.journal):
            old = journal / LEDGER_FILE
            if await self._in_thread(carry_over, old, self._ledger.database):
                log.info("a ledger is carried over", extra={"file": str(old), "ledger": self._name})
        async with self._reading:
            gates = await self._in_thread(self._ledger.gates)
            if gates != self.standings.gates:
                self._judged_at = 0.0  # the figures must match the gates
            self._has_read = True
            await self._activate(replace(self.standings, gates=gates, unread=False))

    async def _judge_gates(self) -> None:
        promises: dict[str, Promises] = {}
        for _, audited, own in self._audited():
            # An edited lexicon may have withdrawn one version's promises.
            promises[audited.fit_id] = promises.get(audited.fit_id) or own
        async with self._reading:
            self._judged_at, self._has_changes = time.monotonic(), False
            standings = await self._in_thread(self._judged, self._fits, promises)
            if self.standings.ledger == "down":
                log.info("the ledger answers again", extra={"ledger": self._name})
            await self._activate(standings)

    def _judged(self, fits: dict[Version, str], promises: dict[str, Promises]) -> Standings:
        """On the ledger's thread."""
        began, ledger = time.thread_time(), self._ledger
        ledger.add_versions(fits)
        gates = ledger.gates()
        errors = {
            fit: self._judge.judge(fit, own, gates.get(fit, GateState()))
            for fit, own in promises.items()
        }
        for fit in self._judge.waiting_since.keys() - promises:
            del self._judge.waiting_since[fit]
        standings = Standings(
            errors, ledger.gates(), ledger.new_labels(), self.standings.enforced, "up"
        )
        self._judging_seconds = time.thread_time() - began
        return standings

    async def _activate(self, standings: Standings) -> None:
        if standings == self.standings:
            return
        await self._publish(standings)
        before, self.standings = self.standings, standings
        for name, bundle, _ in self._audited():
            fields = {"model": name, "version": bundle.version}
            if (cause := standings.breach(bundle)) == before.breach(bundle):
                continue
            if cause:
                more = {"cause": cause, "raised_threshold": standings.raised_threshold(bundle)}
                log.warning("audits contradict the promise", extra=fields | more)
            elif standings.gate(bundle).revision < before.gate(bundle).revision:
                log.error("the ledger has lost a tightening, so the gate is open", extra=fields)
            elif standings.gate(bundle).reopened_at != before.gate(bundle).reopened_at:
                log.warning("the gate is reopened, and its test starts afresh", extra=fields)
            else:
                log.warning("mended verdicts no longer contradict the promise", extra=fields)

    async def _note_failure(self, error: Exception) -> None:
        standings = replace(self.standings, ledger="down", unread=not self._has_read)
        if self.standings.ledger != "down":
            fields = {"ledger": self._name, "cause": str(error) or "it is too slow"}
            if standings.holds_back_all:
                fields["effect"] = UNREAD
            is_clear = isinstance(error, GlyphgateError | asyncio.TimeoutError)
            log.error("the ledger does not answer", extra=fields, exc_info=not is_clear)
        self._has_changes, self._read_at = True, 0.0
        await self._activate(standings)

    async def _in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)


async def _in_time(work: Awaitable[T], advice: str) -> T:
    try:
        return await asyncio.wait_for(work, TIMEOUT_SECONDS)
    except (GlyphgateError, asyncio.TimeoutError):
        raise Unavailable(f"the ledger does not answer; {advice}") from None


def _verdict(feedback: Feedback) -> Verdict:
    draw = str(feedback.draw) if feedback.draw else ""
    right = feedback.right if feedback.branch_right is None else feedback.branch_right
    only_branch = right and not feedback.right
    return Verdict(
        feedback.receipt, not right, feedback.model, draw, feedback.new_labels, only_branch
    )
