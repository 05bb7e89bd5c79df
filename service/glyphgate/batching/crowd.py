"""Whether short calls should wait for others to share their batch. No clock in here."""

import math
from dataclasses import dataclass

from glyphgate.engine.runner import Outcome
from glyphgate.errors import Expired, Overloaded

CROWD = 3
"""This many short calls open at once are a crowd."""
MEMORY = 4
"""What was seen counts for this many batches, so that one lull does not end it."""
TRIAL_EVERY = 8
OVERLOAD_SECONDS = 1.0
"""For this long after the queue has turned work away, the server counts as overloaded."""
HOLD_SECONDS = 0.05
LONG_WAIT = 0.5
"""Work that expires sooner than this had a short deadline, which says nothing of the load."""


@dataclass
class Crowd:
    """A batch's fixed cost is many times that of a short text, so sharing one saves much work. But
    waiting pays only where more calls are coming."""

    _crowded_for: int = 0
    _overlapping_for: int = 0
    _overlaps: int = 0
    _overloaded_until: float = -math.inf

    @property
    def is_present(self) -> bool:
        """In a crowd, the next batch stays open for as long as calls keep coming in."""
        return self._crowded_for > 0

    def holds(self, now: float) -> bool:
        """Whether the next batch stays open for `HOLD_SECONDS` in any case. Under overload, the
        work that this saves goes to calls that would be refused."""
        return self._overlapping_for > 0 and now < self._overloaded_until

    def note(self, outcome: Outcome, now: float) -> None:
        kinds = set(map(type, outcome.errors.values()))
        if Overloaded in kinds or (Expired in kinds and now - outcome.timing.queued >= LONG_WAIT):
            self._overloaded_until = now + OVERLOAD_SECONDS

    def batch_began(self, open_calls: int) -> None:
        self._crowded_for = MEMORY if open_calls >= CROWD else self._crowded_for - 1
        self._overlapping_for = MEMORY if open_calls > 1 else self._overlapping_for - 1
        if 1 < open_calls < CROWD:
            # A fast model ends each call before gRPC hands over a third, however many wait. So
            # now and then one batch waits, to see if there is a crowd behind it.
            self._overlaps += 1
            if self._overlaps % TRIAL_EVERY == 0:
                self._crowded_for = max(self._crowded_for, 1)
