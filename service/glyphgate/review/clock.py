"""The time by which stored records expire. It does not follow a clock that leaps."""

from typing import NamedTuple

DAY = 24 * 3600.0
LEAP, PATIENCE = DAY, 7 * DAY


class Clock(NamedTuple):
    """It is stored with the records, and every server that shares them moves it on.

    A wrong clock looks the same as a long time without a server. So a leap is believed only after
    servers have run on it for `PATIENCE`, and one server with the right time prevents that.
    """

    now: float
    doubted: float = 0.0
    """The seconds that servers have run since the leap."""

    def advanced(self, wall: float, elapsed: float) -> "Clock":
        """`elapsed` is the monotonic time since this server last moved it on."""
        if abs(wall - self.now) <= LEAP or self.doubted + elapsed >= PATIENCE:
            return Clock(wall)
        return Clock(self.now + elapsed, self.doubted + elapsed)


def expiry_interval(kept_seconds: float) -> float:
    """The seconds between two looks for expired records."""
    return min(max(kept_seconds / 30, 0.1), 600.0)
