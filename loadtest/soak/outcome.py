"""What the soak saw, and whether that is good enough."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from loadtest.soak.mix import DOCUMENTED

LEAST_GOODPUT, MOST_GROWTH = 0.8, 0.05


@dataclass
class Outcome:
    peak_calls: float
    """A second, in the closed loop."""
    peak_tokens: float
    offered_calls: float
    goodput: list[float]
    """Tokens a second in right answers, for each tenth of the overload."""
    megabytes: list[float]
    """Resident memory, at even intervals."""
    sent: int
    statuses: dict[str, int]
    wrong: int
    versions: int
    reloads: dict[str, int]
    queue_tokens: float
    exit_code: int

    def checks(self) -> Iterator[tuple[bool, str]]:
        """Whether each promise held, with the figures."""
        load = self.offered_calls / self.peak_calls
        yield load >= 1.95, f"offered {self.offered_calls:,.0f} calls/s, {load:.2f}× the capacity"

        ended = ", ".join(f"{count:,} {status}" for status, count in sorted(self.statuses.items()))
        documented = set(self.statuses) <= DOCUMENTED and sum(self.statuses.values()) == self.sent
        yield documented, f"{self.sent:,} calls ended as {ended}"
        yield not self.wrong, f"{self.wrong:,} answers differ from the text's answer alone"

        mean, worst = (pick(self.goodput) / self.peak_tokens for pick in (statistics.mean, min))
        shares = f"{mean:.0%} of the peak of {self.peak_tokens:,.0f} tokens/s"
        yield worst >= LEAST_GOODPUT, f"goodput was {shares}, and {worst:.0%} in the worst tenth"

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
        yield not self.exit_code, f"the server exited with {self.exit_code} on SIGTERM"
