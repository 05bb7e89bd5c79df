"""What goes to the expert, a larger model that reads the doubtful texts, and for how long."""

from glyphgate.errors import Expired, Overloaded
from glyphgate.gate.reading import Readings

SKIPS: dict[type, str] = {Overloaded: "queue_full", Expired: "deadline"}
RESULTS = ("answered", *SKIPS.values(), "failed")
LONGEST_WAIT = 30.0


def hardest_parts(readings: Readings) -> list[str]:
    """A short text whole, and of a long one the window or passage that the answer hangs on."""
    texts = list(readings.texts.originals)
    for row, span in readings.model.hardest.items() if readings.model else ():
        texts[row] = texts[row][slice(*span)]
    return texts


def time_for_expert(deadline: float | None, now: float) -> float:
    """Some of the time that is left is kept for the answer to reach its caller."""
    return LONGEST_WAIT if deadline is None else min((deadline - now) * 0.8 - 0.03, LONGEST_WAIT)
