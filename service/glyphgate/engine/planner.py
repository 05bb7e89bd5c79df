"""Which windows run next. No clock, thread or device in here."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from glyphgate.backends.backend import Backend, Costs, Output
from glyphgate.engine.runner import SIZE_CLASSES, Request
from glyphgate.errors import GlyphgateError
from glyphgate.text.ragged import Indexes
from glyphgate.text.tokenizer import ID_BYTES

RESERVE = 0.1
"""The share of the queue that longer calls, and other models, leave to each size class."""
COHORT_BATCHES = 4


class Work:
    """A request in the queue."""

    def __init__(self, backend: Backend, request: Request) -> None:
        self.backend, self.request = backend, request
        self.windows = request.windows.as_bytes()
        self.lengths = [len(window) // ID_BYTES for window in self.windows]
        self.wanted = [True] * len(self.lengths)
        self.expired: list[int] = []
        self.tokens = len(request.windows.values)
        """Of the windows that are still wanted, until it joins a cohort."""
        self.in_cohort = False

    def give_up(self, windows: Iterable[int]) -> None:
        for window in windows:
            self.wanted[window] = False

    def late(self, now: float) -> list[int]:
        """The wanted windows that are no longer worth starting."""
        deadlines = self.request.deadlines
        if not deadlines or now <= self.start_by(min(deadlines)):
            return []
        wanted = compress(enumerate(deadlines), self.wanted)
        return [window for window, deadline in wanted if now > self.start_by(deadline)]

    def start_by(self, deadline: float) -> float:
        return deadline


W = TypeVar("W", bound=Work)


class Cohort(Generic[W]):
    """The oldest work of a lane, whose windows are sorted by length and share batches."""

    def __init__(self, works: list[W]) -> None:
        self.works = works
        self.windows = [window for work in works for window in work.windows]
        self._lengths = [length for work in works for length in work.lengths]
        self.firsts = [0, *accumulate(len(work.lengths) for work in works)]
        self.running = 0
        """Batches that were handed out, and have not come back."""
        self.outputs: list[tuple[list[int], Output]] = []
        self.errors: dict[int, GlyphgateError] = {}
        """By window."""
        self._line_up(sorted(range(len(self.windows)), key=self._lengths.__getitem__, reverse=True))

    @property
    def tokens(self) -> int:
        return self._totals[-1] - self._totals[self._next]

    @property
    def is_done(self) -> bool:
        return not self.running and not self.tokens

    def take(self, size_limit: int, token_limit: int, most_padding: int) -> tuple[list[int], int]:
        """The next batch, and its tokens with the padding."""
        first, totals = self._next, self._totals
        longest = totals[first + 1] - totals[first]
        most = min(size_limit, len(self._waiting) - first, token_limit // longest)
        size = bisect_right(
            range(1, max(most, 1) + 1),
            most_padding,
            key=lambda size: size * longest - (totals[first + size] - totals[first]),
        )
        self._next += size
        self.running += 1
        return sorted(self._waiting[first : self._next]), size * longest

    def drop_unwanted(self) -> None:
        self._line_up(self._waiting[self._next :])

    def _line_up(self, windows: list[int]) -> None:
        wanted = [flag for work in self.works for flag in work.wanted]
        self._waiting, self._next = list(filter(wanted.__getitem__, windows)), 0
        self._totals = [0, *accumulate(map(self._lengths.__getitem__, self._waiting))]


@dataclass(eq=False)
class _Lane(Generic[W]):
    """The waiting work of one model and size class, oldest first."""

    waiting: deque[W] = field(default_factory=deque)
    cohort: Cohort[W] | None = None
    tokens: int = 0
    used_seconds: float = 0.0


@dataclass
class Plan(Generic[W]):
    expired: list[W] = field(default_factory=list)
    """Work with no window left to run."""
    cohort: Cohort[W] | None = None
    windows: list[int] = field(default_factory=list)
    """The batch, as rows of the cohort's windows."""


class Planner(Generic[W]):
    """Lanes share the device's time evenly, and within a lane the oldest work goes first.

    So short calls overtake a document, which still finishes, and a costly model cannot starve a
    cheap one. Under overload documents finish one after another, where sharing among them would
    let them all miss their deadlines.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._lanes: WeakKeyDictionary[Backend, list[_Lane[W]]] = WeakKeyDictionary()
        self._busy: dict[_Lane[W], Costs] = {}
        self._virtual_time = 0.0
        self.tokens = 0

    def has_room(self, work: W) -> bool:
        size_class, lanes = work.request.size_class, self._lanes_of(work)
        ceiling = self.capacity * (1 - RESERVE * size_class)
        if work.tokens > ceiling:  # it would never fit, so it may wait alone
            return not any(lane.tokens for lane in lanes[size_class:])
        own = sum(lane.tokens for lane in lanes[: size_class + 1])
        others = min(self.tokens - own, ceiling - self.capacity * RESERVE)
        return others + own + work.tokens <= ceiling

    def seconds_waiting(self) -> float:
        return sum(costs.seconds(lane.tokens) for lane, costs in self._busy.items())

    def add(self, work: W) -> None:
        lane = self._lane_of(work)
        if not lane.tokens:  # an idle lane saves up no credit
            lane.used_seconds = max(lane.used_seconds, self._virtual_time)
            self._busy[lane] = work.backend.costs
        lane.waiting.append(work)
        self._count(lane, work.tokens)

    def drop(self, work: W, windows: Indexes | None = None) -> Cohort[W] | None:
        """Gives the work's cohort if this leaves it done."""
        lane = self._lane_of(work)
        work.give_up(range(len(work.wanted)) if windows is None else windows.tolist())
        if not work.in_cohort:
            self._recount(lane, work)
        elif (cohort := lane.cohort) and work in cohort.works:
            before = cohort.tokens
            cohort.drop_unwanted()
            self._count(lane, cohort.tokens - before)
            return cohort if cohort.is_done else None
        return None

    def next_batch(self, size_limit: int, token_limit: int, now: float) -> Plan[W]:
        plan: Plan[W] = Plan()
        while self._busy and not plan.cohort:
            lane = min(self._busy, key=lambda lane: lane.used_seconds)
            costs = self._busy[lane]
            batch_tokens = min(token_limit, costs.efficient_tokens)
            lane.cohort = lane.cohort or self._gather(lane, batch_tokens, now, plan.expired)
            if cohort := lane.cohort:
                before = cohort.tokens
                plan.cohort = cohort
                plan.windows, padded = cohort.take(size_limit, batch_tokens, costs.overhead_tokens)
                self._virtual_time = lane.used_seconds
                lane.used_seconds += costs.seconds(padded)
                self._count(lane, cohort.tokens - before)
        return plan

    def _gather(
        self, lane: _Lane[W], batch_tokens: int, now: float, expired: list[W]
    ) -> Cohort[W] | None:
        works: list[W] = []
        room: float = COHORT_BATCHES * batch_tokens
        while lane.waiting:
            work = lane.waiting[0]
            alone = work.request.block is not None
            if works and (alone or work.tokens > room):
                break
            lane.waiting.popleft()
            if work.tokens and (late := work.late(now)):
                work.expired = late
                work.give_up(late)
                self._recount(lane, work)
                expired += [] if work.tokens else [work]
            if work.tokens:
                works.append(work)
                work.in_cohort, room = True, -math.inf if alone else room - work.tokens
        return Cohort(works) if works else None

    def _lanes_of(self, work: W) -> list[_Lane[W]]:
        if not (lanes := self._lanes.get(work.backend)):
            lanes = self._lanes[work.backend] = [_Lane() for _ in range(len(SIZE_CLASSES) + 1)]
        return lanes

    def _lane_of(self, work: W) -> _Lane[W]:
        return self._lanes_of(work)[work.request.size_class]

    def _recount(self, lane: _Lane[W], work: W) -> None:
        before, work.tokens = work.tokens, sum(compress(work.lengths, work.wanted))
        self._count(lane, work.tokens - before)

    def _count(self, lane: _Lane[W], tokens: int) -> None:
        lane.tokens += tokens
        self.tokens += tokens
        if lane.cohort and not lane.cohort.tokens:
            lane.cohort = None
        if not lane.tokens:
            lane.waiting.clear()  # what is left there was dropped
            self._busy.pop(lane, None)
