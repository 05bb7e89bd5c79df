"""Bounds the bytes of the requests that one front end holds, before any is parsed."""

from dataclasses import dataclass

from glyphgate.errors import Overloaded

SMALL_BYTES = 16 * 1024
"""A request up to this size is not counted. It goes to the queue whole, and the queue bounds it."""
RETRY_SECONDS = 1.0


@dataclass
class Admission:
    """A request may take half of what is free, so large ones always leave room for smaller ones."""

    limit: int
    used: int = 0

    def take(self, size: int, held: int = 0) -> int:
        """Grows a request's share from `held` bytes to `size`, and gives the share."""
        if size <= max(held, SMALL_BYTES):
            return held
        others = self.used - held
        if others and 2 * size > self.limit - others:
            raise too_many_large_calls()
        self.used = others + size
        return size

    def release(self, held: int) -> None:
        self.used -= held


def too_many_large_calls() -> Overloaded:
    return Overloaded(
        "the server holds as many large calls as it can; retry, or send less in a call",
        RETRY_SECONDS,
    )
