"""Which windows run next. No clock, thread or device in here."""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

# Work of up to this many tokens is short, then medium; the rest is long.
SIZE_CLASSES = (512, 8192)
SHORT_RESERVE = 0.1
# Windows within this ratio of each other count as alike, which keeps padding near 5%.
LIKE_LENGTH = 1.15


@dataclass(frozen=True)
class Costs:
    """What a batch costs on a device, in tokens."""

    efficient_tokens: int
    """Past this a larger batch is no faster per token, and only delays the others."""
    overhead_tokens: int
    """The price of one more run: padding is worth it up to this much."""


@dataclass(eq=False)
class Work:
    """One request's windows."""

    model: object
    lengths: Sequence[int]
    start_by: float = math.inf
    """Past this time it is not worth starting."""
    tokens: int = field(init=False)
    waiting_tokens: int = field(init=False, default=0)
    arrival: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.tokens = sum(self.lengths)


W = TypeVar("W", bound=Work)


@dataclass
class _Lane(Generic[W]):
    """The waiting windows of one size class, by model and length, each oldest first."""

    buckets: dict[tuple[object, int], deque[tuple[W, int]]] = field(
        default_factory=lambda: defaultdict(deque)
    )
    tokens: int = 0
    served: int = 0


@dataclass
class Plan(Generic[W]):
    windows: list[tuple[W, int]] = field(default_factory=list)
    expired: list[W] = field(default_factory=list)
    longest: int = 0


class Planner(Generic[W]):
    """Size classes share the device evenly, and within a class the oldest work goes first.

    So short calls overtake a document, which still finishes; and under overload documents finish
    one after another, where sharing among them would let them all miss their deadlines.
    """

    def __init__(self, capacity: int, costs: Costs) -> None:
        self._capacity, self._costs = capacity, costs
        self._lanes: list[_Lane[W]] = [_Lane() for _ in range(len(SIZE_CLASSES) + 1)]
        self._arrivals = 0
        self._turn = 0
        self.tokens = 0

    def has_room(self, tokens: int) -> bool:
        share = self._capacity * (1 - SHORT_RESERVE)
        short = self._lanes[0].tokens
        longer = self.tokens - short
        if tokens <= SIZE_CLASSES[0]:
            return min(longer, share) + short + tokens <= self._capacity
        if tokens > share:  # it would never fit, so it may wait alone
            return longer == 0
        return longer + tokens <= share and self.tokens + tokens <= self._capacity

    def add(self, work: W) -> None:
        lane = self._lane_of(work)
        if not lane.tokens:  # an idle lane saves up no credit
            lane.served = max(lane.served, self._turn)
        self._arrivals += 1
        work.arrival = self._arrivals
        self._count(lane, work, work.tokens)
        for index, length in enumerate(work.lengths):
            lane.buckets[work.model, int(math.log(length, LIKE_LENGTH))].append((work, index))

    def drop(self, work: W) -> None:
        """Its windows stay in their buckets until a plan reaches and skips them."""
        lane = self._lane_of(work)
        self._count(lane, work, -work.waiting_tokens)
        if not lane.tokens:
            lane.buckets.clear()

    def next_batch(self, size_limit: int, token_limit: int, now: float) -> Plan[W]:
        plan: Plan[W] = Plan()
        token_limit = min(token_limit, self._costs.efficient_tokens)
        while self.tokens and not plan.windows:
            lane = min((lane for lane in self._lanes if lane.tokens), key=lambda lane: lane.served)
            oldest = min(lane.buckets, key=lambda key: lane.buckets[key][0][0].arrival)
            model, bucket = oldest
            alike = [key for key in lane.buckets if key[0] is model]
            for key in sorted(alike, key=lambda key: (abs(key[1] - bucket), key[1])):
                if key != oldest and not plan.windows:
                    break
                self._fill(plan, lane, key, size_limit, token_limit, now, key != oldest)
            self._turn = lane.served
            lane.served += len(plan.windows) * plan.longest + self._costs.overhead_tokens
            if not lane.tokens:
                lane.buckets.clear()
        return plan

    def _fill(
        self,
        plan: Plan[W],
        lane: _Lane[W],
        key: tuple[object, int],
        size_limit: int,
        token_limit: int,
        now: float,
        mind_padding: bool,
    ) -> None:
        waiting, padding = lane.buckets[key], 0
        while waiting and len(plan.windows) < size_limit:
            work, index = waiting[0]
            if now > work.start_by and work.waiting_tokens == work.tokens:
                self._count(lane, work, -work.tokens)
                plan.expired.append(work)
            if work.waiting_tokens:
                length, size = work.lengths[index], len(plan.windows)
                longest = max(plan.longest, length)
                padding += (longest - plan.longest) * size + longest - length
                if size and longest * (size + 1) > token_limit:
                    break
                if mind_padding and padding > self._costs.overhead_tokens:
                    break
                plan.windows.append((work, index))
                plan.longest = longest
                self._count(lane, work, -length)
            waiting.popleft()
        if not waiting:
            del lane.buckets[key]

    def _lane_of(self, work: W) -> _Lane[W]:
        return self._lanes[bisect_left(SIZE_CLASSES, work.tokens)]

    def _count(self, lane: _Lane[W], work: W, tokens: int) -> None:
        work.waiting_tokens += tokens
        lane.tokens += tokens
        self.tokens += tokens
