"""The last day's work, from the differences between counts that the metrics keep anyway."""

import asyncio
import math
import time
from collections import Counter, deque
from typing import NamedTuple

from glyphgate.server.telemetry.counting import OUTCOMES, RULES, CallCounts

SNAPSHOT_SECONDS, SNAPSHOTS = 600.0, 24 * 6


class Activity(NamedTuple):
    seconds: float
    """In whole minutes."""
    texts: Counter[tuple[str, str, str]]
    """By model, by the field of the message `Activity`, and by the key in that field."""


class ActivityLog:
    def __init__(self, counts: CallCounts) -> None:
        self._counts = counts
        self._snapshots = deque([(time.monotonic(), self._totals())], SNAPSHOTS + 1)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SNAPSHOT_SECONDS)
            self._snapshots.append((time.monotonic(), self._totals()))

    def last_day(self) -> Activity:
        since, earlier = self._snapshots[0]
        return Activity(math.ceil((time.monotonic() - since) / 60) * 60, self._totals() - earlier)

    def _totals(self) -> Counter[tuple[str, str, str]]:
        totals = Counter[tuple[str, str, str]]()
        for (model, _, source, _, reason, rung), count in self._counts.totals(OUTCOMES):
            settler = (
                source if source in ("rule", "correction") else rung.replace("model", "encoder")
            )
            key = ("accepted", settler) if reason == "none" else ("review", reason)
            totals[model, key[0], key[1]] += int(count)
        for (model, rule), count in self._counts.totals(RULES):
            totals[model, "rules", rule] += int(count)
        return totals
