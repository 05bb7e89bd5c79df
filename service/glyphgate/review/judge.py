"""Holds each fit's gate to its verdicts: it tightens, follows a mended verdict, and reopens."""

import time
from collections.abc import Iterable

import numpy as np

from glyphgate.review.ledger import Ledger
from glyphgate.review.samples import Samples
from glyphgate.review.standing import (
    GateState,
    LiveError,
    Promises,
    Tightening,
    live_errors,
    tighten,
)


class Judge:
    """For the ledger's thread."""

    def __init__(self, ledger: Ledger, settle_seconds: float) -> None:
        """While verdicts still arrive, a tightening waits for up to `settle_seconds`, since more
        of them may support a threshold."""
        self._ledger, self._settle_seconds = ledger, settle_seconds
        self._verdicts: dict[str, int] = {}
        self.waiting_since: dict[str, float] = {}

    def judge(self, fit: str, promises: Promises, stored: GateState) -> dict[str, LiveError]:
        """Writes the gate's new state, if it has one, and gives the audited errors."""
        # Read first, so that a verdict which is mended meanwhile is judged in the next round.
        mends = self._ledger.mends(fit)

        def mends_until(until: float) -> int:
            return sum(count for when, count in mends if when <= until)

        state, samples = stored, self._samples(fit, stored)
        if is_mended := bool(
            promises and state.threshold and mends_until(state.until) > state.mends
        ):
            state = self._judged_again(fit, promises, state)
        found = tighten(samples, promises, state.threshold)
        if (self._is_settled(fit, samples, found) or is_mended) and found:
            found = found._replace(since=min(found.since, state.since or np.inf))
            until = float(max(audits.times.max(initial=0) for audits in samples))
            state = state._replace(**found._asdict(), until=until)
        if promises and (state := state._replace(mends=mends_until(state.until))) != stored:
            self._ledger.set_gate(fit, state)
        return live_errors(samples)

    def reopen(self, fits: Iterable[str]) -> list[str]:
        """Gives those that were tightened. Their test starts afresh with the next audit."""
        reopened = []
        for fit in fits:
            while (state := self._ledger.gates().get(fit, GateState())).threshold:
                after = self._ledger.newest_audit()
                state = state.opened()._replace(reopened_at=time.time(), reopened_after=after)
                if self._ledger.set_gate(fit, state):
                    reopened.append(fit)
                    break
        return reopened

    def _samples(self, fit: str, state: GateState, until: float = np.inf) -> Samples:
        after = state.reopened_after
        return Samples.of(*(self._ledger.audits(fit, one, after, until) for one in (True, False)))

    def _judged_again(self, fit: str, promises: Promises, state: GateState) -> GateState:
        """On the audits that it was tightened for. Once those have expired, it stays as it is."""
        samples = self._samples(fit, state, state.until)
        times = np.concatenate([audits.times for audits in samples])
        if not (len(times) if state.since is None else state.since in times):
            return state
        found = tighten(samples, promises, 0.0)
        return state._replace(**found._asdict()) if found else state.opened()

    def _is_settled(self, fit: str, samples: Samples, found: Tightening | None) -> bool:
        verdicts, now = sum(int(audits.checked.sum()) for audits in samples), time.monotonic()
        is_quiet, self._verdicts[fit] = self._verdicts.get(fit) == verdicts, verdicts
        since = self.waiting_since.pop(fit, now)
        if not found or is_quiet or now - since > self._settle_seconds:
            return True
        self.waiting_since[fit] = since
        return False
