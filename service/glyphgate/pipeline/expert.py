"""What goes to the expert, a larger model that reads the most doubtful texts, and for how long."""

from glyphgate.errors import Expired, Overloaded
from glyphgate.gate.reading import Readings
from glyphgate.text.ragged import Indexes

SKIPS: dict[type, str] = {Overloaded: "queue_full", Expired: "deadline"}
RESULTS = ("answered", *SKIPS.values(), "failed")
LONGEST_WAIT = 30.0


def hardest_parts(readings: Readings, rows: Indexes) -> list[str]:
    """A short text whole, and of a long one the window or passage that the answer hangs on."""
    texts, spans = readings.texts.originals, readings.hardest
    return [texts[row][slice(*spans[row])] if row in spans else texts[row] for row in rows.tolist()]


def time_for_expert(deadline: float | None, now: float) -> float:
    """Some of the time that is left is kept for the answer to reach its caller."""
    return LONGEST_WAIT if deadline is None else min((deadline - now) * 0.8 - 0.03, LONGEST_WAIT)
