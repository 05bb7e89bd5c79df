"""Cuts a text that is longer than the model's window. Nothing is truncated."""

from collections.abc import Sequence

Span = tuple[int, int]


def cut_windows(length: int, room: int, overlap: int) -> list[Span]:
    """Spans of `room` characters that overlap, the last one ending at the text's end."""
    if length <= room:
        return [(0, length)]
    starts = [*range(0, length - room, room - overlap), length - room]
    return [(start, start + room) for start in starts]


def added_lengths(spans: Sequence[Span]) -> list[int]:
    """How many characters each window adds to those before it."""
    ends = [0, *(end for _, end in spans)]
    return [end - before for before, (_, end) in zip(ends, spans, strict=False)]
