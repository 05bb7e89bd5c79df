"""What the soak saw, and whether that is good enough."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from loadtest.soak.mix import DOCUMENTED

LEAST_GOODPUT, MOST_GROWTH = 0.9, 0.05


@dataclass(frozen=True)
class Rates:
    calls: float
    """Sent in a second."""
    tokens: float
    """In a second's right answers."""


@dataclass(frozen=True)
class Turn:
    """An overload between two readings of the capacity."""

    before: Rates
    overload: Rates
    after: Rates

    @property
    def capacity(self) -> float:
        return (self.before.tokens + self.after.tokens) / 2

    @property
    def goodput(self) -> float:
        return self.overload.tokens / self.capacity


@dataclass
class Outcome:
    turns: list[Turn]
    megabytes: list[float]
    """Resident memory of all the processes, at even intervals of the overloads."""
    sent: int
    statuses: dict[str, int]
    wrong: int
    versions: int
    reloads: dict[str, int]
    queue_tokens: float
    worker_restarts: float
    exit_code: int

    def checks(self) -> Iterator[tuple[bool, str]]:
        """Whether each promise held, with the figures."""
        load = statistics.mean(turn.overload.calls / turn.before.calls for turn in self.turns)
        offered = statistics.mean(turn.overload.calls for turn in self.turns)
        yield load >= 1.95, f"offered {offered:,.0f} calls/s, {load:.2f}× the capacity"

        ended = ", ".join(f"{count:,} {status}" for status, count in sorted(self.statuses.items()))
        documented = set(self.statuses) <= DOCUMENTED and sum(self.statuses.values()) == self.sent
        yield documented, f"{self.sent:,} calls ended as {ended}"
        yield not self.wrong, f"{self.wrong:,} answers differ from the text's answer alone"

        goodput = [turn.goodput for turn in self.turns]
        capacity, worst = statistics.mean(turn.capacity for turn in self.turns), min(goodput)
        shares = f"{statistics.mean(goodput):.0%} of the capacity of {capacity:,.0f} tokens/s"
        yield worst >= LEAST_GOODPUT, f"goodput was {shares}, and {worst:.0%} in the worst turn"

        # Medians, since a reload holds two models for a moment. The first quarter is warm-up.
        quarter = len(self.megabytes) // 4
        early = statistics.median(self.megabytes[quarter : 2 * quarter])
        late = statistics.median(self.megabytes[-quarter:])
        memory = f"memory was {early:.0f} MB in the second quarter and {late:.0f} MB in the last"
        yield late <= early * (1 + MOST_GROWTH), f"{memory}, at most {max(self.megabytes):.0f} MB"

        swaps, done, failed = (self.reloads[key] for key in ("swaps", "ok", "failed"))
        reloads = f"{swaps} swaps led to {done} reloads and {failed} failed ones"
        reloaded = done >= swaps and not failed and self.versions == 2
        yield reloaded, f"{reloads}; {self.versions} model versions answered"
        yield not self.queue_tokens, f"the queue ended at {self.queue_tokens:,.0f} tokens"
        yield not self.worker_restarts, f"{self.worker_restarts:.0f} workers had to be replaced"
        yield not self.exit_code, f"the server exited with {self.exit_code} on SIGTERM"
