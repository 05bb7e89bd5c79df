"""Sends the calls, in a closed loop or an open one, and keeps how each ended."""

import random
import sched
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

from loadtest.calls import PATIENCE
from loadtest.http2 import Connections
from loadtest.processes import LoadTestError
from loadtest.soak.mix import Call
from loadtest.soak.outcome import Rates

CALLERS = 32
DEADLINES = (2, 10, 30)
CANCELLED_SHARE, LATEST_CANCEL = 0.05, 0.3
TICK = 0.01


@dataclass
class Tally:
    sent: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    wrong: int = 0
    versions: set[str] = field(default_factory=set)
    tokens: int = 0
    """Of the right answers."""


class Traffic:
    def __init__(self, address: str, connections: int, calls: Sequence[Call]) -> None:
        self.tally = Tally()
        self._calls, self._random = cycle(calls), random.Random(0)
        self._connect = partial(Connections, address, connections, self._ended)
        self._timers = sched.scheduler()
        self._callers_stay_until = 0.0

    def after(self, seconds: float, action: Callable[..., object], *arguments: object) -> None:
        """Something to do while the next loop runs."""
        self._timers.enter(seconds, 0, action, arguments)

    def closed_loop(self, seconds: float) -> Rates:
        """As much as the server takes, and no more."""
        with self._connected():
            rates, self._callers_stay_until = self._count_from_now(), time.monotonic() + seconds
            for _ in range(CALLERS):
                self._send(0)
        return rates()

    def open_loop(self, rate: float, seconds: float) -> Rates:
        """`rate` calls a second whatever the server does.

        It gives the rates while that lasts, and so without the queue that it leaves behind.
        """
        with self._connected():
            rates, began, started = self._count_from_now(), time.monotonic(), 0
            while (elapsed := time.monotonic() - began) < seconds:
                while started < elapsed * rate:
                    started += 1
                    self._send(self._random.choice(DEADLINES))
                self._timers.run(blocking=False)
                self._links.exchange(0)
                time.sleep(TICK)
            return rates()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Anew for each loop, since the server ends old connections. It waits for every call."""
        with closing(self._connect()) as self._links:
            yield
            self._finish_calls()

    def _count_from_now(self) -> Callable[[], Rates]:
        tally = self.tally
        began, sent, tokens = time.monotonic(), tally.sent, tally.tokens

        def rates() -> Rates:
            seconds = time.monotonic() - began
            return Rates((tally.sent - sent) / seconds, (tally.tokens - tokens) / seconds)

        return rates

    def _finish_calls(self) -> None:
        while self._links.have_open_calls:
            due = self._timers.run(blocking=False)
            if not self._links.have_open_calls:
                break
            if not self._links.exchange(PATIENCE if due is None else due) and due is None:
                raise LoadTestError(f"the server gave no answer for {PATIENCE} s")
        self._links.exchange(0)  # the last cancellations
        self._timers = sched.scheduler()

    def _send(self, deadline: int) -> None:
        call, link = next(self._calls), self._random.choice(self._links.each)
        self.tally.sent += 1
        stream = link.call(call, call.method, call.request, deadline)
        if deadline and self._random.random() < CANCELLED_SHARE:
            self.after(self._random.uniform(0, LATEST_CANCEL), link.cancel, stream, "CANCELLED")
        elif deadline:
            self.after(deadline, link.cancel, stream, "DEADLINE_EXCEEDED")

    def _ended(self, call: Call, status: str, response: bytes) -> None:
        tally = self.tally
        tally.statuses[status] += 1
        if status == "OK":
            verdict = call.judge(response)
            tally.wrong += not verdict.right
            tally.tokens += verdict.tokens if verdict.right else 0
            tally.versions |= verdict.versions
        if time.monotonic() < self._callers_stay_until:
            self._send(0)
