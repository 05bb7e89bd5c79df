"""Which windows run next. No clock, thread or device in here."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.backend import Backend, Costs, Output
from glyphgate.engine.runner import SIZE_CLASSES, Outcome, Request, Timing
from glyphgate.errors import Expired, GlyphgateError
from glyphgate.text.ragged import Indexes, Ragged, starts_of

RESERVE = 0.1
"""The share of the queue that longer calls, and other models, leave to each size class."""
SORTED_BATCHES = 4
"""Where batches are padded, windows are sorted by length over this many."""
MOST_TOKENS = 140_000
"""The most room that one entry takes. The longest text has about this many tokens in its windows,
and three times as many in its sentences, with which it would shut out every other document."""
TOO_LATE = "the queue is too long for the call's deadline"


class Entry:
    """A request in the queue."""

    def __init__(
        self, backend: Backend, request: Request, finish: Callable[[Outcome], object], now: float
    ) -> None:
        self.backend, self.request, self.finish = backend, request, finish
        self.outcome = Outcome(None, {}, Timing(queued=now))
        self.wanted: NDArray[np.bool_] | None = None
        """For each window; None while all are."""
        self.tokens = min(len(request.windows.values), MOST_TOKENS)
        self.is_waiting = True

    def give_up(self, windows: Indexes | None) -> None:
        if self.wanted is None:
            self.wanted = np.ones(len(self.request.windows), np.bool_)
        self.wanted[slice(None) if windows is None else windows] = False
        self.tokens = min(int(self.request.windows.lengths @ self.wanted), MOST_TOKENS)

    def expire(self, now: float) -> None:
        """An overloaded queue that starts work at the last moment answers every caller just too
        late. So a window needs time to spare, though never more than half of what it had."""
        if not (deadlines := self.request.deadlines):
            return
        queued, run = self.outcome.timing.queued, self.backend.costs.seconds(self.tokens)
        earliest = queued + min((now - queued + 2 * run) / 0.9, 2 * (now - queued))
        if min(deadlines) < earliest:
            late = np.flatnonzero(np.less(deadlines, earliest))
            self.outcome.errors = dict.fromkeys(late.tolist(), Expired(TOO_LATE))
            self.give_up(late)


class Cohort:
    """A run of entries whose windows lie end to end, share batches and are answered together."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries, self.backend = entries, entries[0].backend
        self.windows = _joined([entry.request.windows for entry in entries])
        self.running = 0
        """Batches that were handed out, and have not come back."""
        self.outputs: list[tuple[Sequence[int], Output]] = []
        self.errors: dict[int, GlyphgateError] = {}
        self._lengths: list[int] = self.windows.lengths.tolist()
        order: Sequence[int] = range(len(self._lengths))
        if self.backend.costs.pads:
            order = sorted(order, key=self._lengths.__getitem__, reverse=True)
        self._waiting, self._next = order, 0
        self.drop_unwanted()

    @property
    def tokens(self) -> int:
        return min(self._totals[-1] - self._totals[self._next], MOST_TOKENS)

    @property
    def is_done(self) -> bool:
        return not self.running and self._next == len(self._waiting)

    def drop_unwanted(self) -> None:
        waiting = self._waiting[self._next :]
        if any(entry.wanted is not None for entry in self.entries):
            wanted = np.ones(len(self._lengths), np.bool_)
            for entry, rows in self._rows():
                wanted[rows] = True if entry.wanted is None else entry.wanted
            waiting = list(filter(wanted.tolist().__getitem__, waiting))
        self._waiting, self._next = waiting, 0
        self._totals = [0, *accumulate(map(self._lengths.__getitem__, waiting))]

    def take(self, size_limit: int, token_limit: int) -> tuple[Sequence[int], int]:
        """The rows of the next batch, in order, and its tokens with any padding."""
        first, totals, costs = self._next, self._totals, self.backend.costs
        most = min(size_limit, len(self._waiting) - first)
        if costs.pads:
            longest = totals[first + 1] - totals[first]
            size = bisect_right(
                range(1, max(min(most, token_limit // longest), 1) + 1),
                costs.overhead_tokens,
                key=lambda size: size * longest - (totals[first + size] - totals[first]),
            )
            tokens = size * longest
        else:
            size = min(most, max(bisect_right(totals, totals[first] + token_limit) - first - 1, 1))
            tokens = totals[first + size] - totals[first]
        self._next += size
        self.running += 1
        rows = self._waiting[first : self._next]
        return sorted(rows) if costs.pads else rows, tokens

    def finish(self, now: float) -> None:
        """Gives each entry its slice of the outputs."""
        whole = Output.gathered(self.outputs, len(self._lengths)) if self.outputs else None
        for entry, rows in self._rows():
            outcome = entry.outcome
            outcome.output = whole.take(rows) if whole and len(self.entries) > 1 else whole
            outcome.timing.finished = now
            for row in self.errors.keys() & range(rows.start, rows.stop) if self.errors else ():
                outcome.errors[row - rows.start] = self.errors[row]
            entry.finish(outcome)

    def _rows(self) -> Iterator[tuple[Entry, slice]]:
        end = 0
        for entry in self.entries:
            yield entry, slice(end, end := end + len(entry.request.windows))


def _joined(parts: list[Ragged]) -> Ragged:
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([part.lengths for part in parts])
    return Ragged(np.concatenate([part.values for part in parts]), starts_of(lengths))


@dataclass(eq=False)
class _Lane:
    """The entries of one model and size class, oldest first."""

    waiting: deque[Entry] = field(default_factory=deque)
    cohort: Cohort | None = None
    tokens: int = 0
    used_seconds: float = 0.0


@dataclass(slots=True)
class Batch:
    cohort: Cohort
    rows: Sequence[int]


class Scheduler:
    """Lanes share the device's time evenly, and within a lane the oldest entry goes first.

    So short calls overtake a document, which still finishes, and a costly model cannot starve a
    cheap one. Under overload documents finish one after another, where sharing among them would
    let them all miss their deadlines.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.tokens = capacity, 0
        self._lanes: WeakKeyDictionary[Backend, list[_Lane]] = WeakKeyDictionary()
        self._busy: dict[_Lane, Costs] = {}
        self._virtual_time = 0.0

    def has_room(self, entry: Entry) -> bool:
        size_class = entry.request.size_class
        ceiling = self.capacity * (1 - RESERVE * size_class)
        if self.tokens + entry.tokens <= ceiling:
            return True
        lanes = self._lanes_of(entry)
        if entry.tokens > ceiling:  # it would never fit, so it may wait alone
            return not any(lane.tokens for lane in lanes[size_class:])
        own = sum(lane.tokens for lane in lanes[: size_class + 1])
        others = min(self.tokens - own, ceiling - self.capacity * RESERVE)
        return others + own + entry.tokens <= ceiling

    def seconds_waiting(self) -> float:
        return sum(costs.seconds(lane.tokens) for lane, costs in self._busy.items())

    def add(self, entry: Entry) -> None:
        lane = self._lanes_of(entry)[entry.request.size_class]
        if not lane.tokens:  # an idle lane saves up no credit
            lane.used_seconds = max(lane.used_seconds, self._virtual_time)
            self._busy[lane] = entry.backend.costs
        lane.waiting.append(entry)
        self._count(lane, entry.tokens)

    def drop(self, entry: Entry, windows: Indexes | None = None) -> Cohort | None:
        """Gives the entry's cohort if this leaves it done."""
        lane, before = self._lanes_of(entry)[entry.request.size_class], entry.tokens
        entry.give_up(windows)
        if entry.is_waiting:
            self._count(lane, entry.tokens - before)
        elif (cohort := lane.cohort) and entry in cohort.entries:
            before = cohort.tokens
            cohort.drop_unwanted()
            self._count(lane, cohort.tokens - before)
            return cohort if cohort.is_done else None
        return None

    def next_batch(
        self, size_limit: int, token_limit: int, now: float, expired: list[Entry]
    ) -> Batch | None:
        """Entries with no window that is still worth starting are added to `expired`."""
        while self._busy:
            lane = min(self._busy, key=lambda lane: lane.used_seconds)
            costs, before = self._busy[lane], lane.cohort.tokens if lane.cohort else 0
            budget = min(token_limit, costs.efficient_tokens)
            if not lane.cohort:
                size, batches = (math.inf, SORTED_BATCHES) if costs.pads else (size_limit, 1)
                before = self._gather(lane, size, batches * budget, now, expired)
            if not (cohort := lane.cohort):
                self._count(lane, -before)
                continue
            rows, tokens = cohort.take(size_limit, budget)
            self._virtual_time = lane.used_seconds
            lane.used_seconds += costs.seconds(tokens)
            self._count(lane, cohort.tokens - before)
            return Batch(cohort, rows)
        return None

    def _gather(
        self, lane: _Lane, windows: float, tokens: float, now: float, expired: list[Entry]
    ) -> int:
        """Makes a cohort of the oldest entries that fit. Gives the room that they all took."""
        entries, freed = list[Entry](), 0
        while lane.waiting:
            entry = lane.waiting[0]
            size, alone = len(entry.request.windows), entry.request.alone
            if entries and entry.tokens and (alone or entry.tokens > tokens or size > windows):
                break
            lane.waiting.popleft().is_waiting = False
            if not entry.tokens:  # it was dropped
                continue
            freed += entry.tokens
            entry.expire(now)
            (entries if entry.tokens else expired).append(entry)
            if entry.tokens:
                windows, tokens = windows - size, 0 if alone else tokens - entry.tokens
        lane.cohort = Cohort(entries) if entries else None
        return freed

    def _lanes_of(self, entry: Entry) -> list[_Lane]:
        if not (lanes := self._lanes.get(entry.backend)):
            lanes = self._lanes[entry.backend] = [_Lane() for _ in range(len(SIZE_CLASSES) + 1)]
        return lanes

    def _count(self, lane: _Lane, tokens: int) -> None:
        lane.tokens += tokens
        self.tokens += tokens
        if lane.cohort and not lane.cohort.tokens:
            lane.cohort = None
        if not lane.tokens:
            lane.waiting.clear()  # what is left there was dropped
            self._busy.pop(lane, None)
