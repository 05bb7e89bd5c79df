"""Cuts a text that is longer than the model's window. Nothing is truncated."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

Span = tuple[int, int]
SHORT_TEXT = 128
"""Tokens. Under `any:LABEL`, a longer text is also read sentence by sentence."""
_SENTENCE, _SHORTEST_SENTENCE = 48, 4
FRAGMENT = 12
_EDGES = 4, 6, 8, 11, 14, 18, 23, 30, 38


def whole_length(room: int, seeks_passage: bool) -> int:
    """The most tokens of a text that is read in one piece."""
    return min(room, SHORT_TEXT) if seeks_passage else room


def cut_windows(length: int, room: int, overlap: int) -> list[Span]:
    """Spans of `room` tokens that overlap, the last one ending at the text's end."""
    if length <= room:
        return [(0, length)]
    starts = [*range(0, length - room, room - overlap), length - room]
    return [(start, start + room) for start in starts]


def cut_passages(length: int, room: int, stops: Sequence[int], pauses: Sequence[int]) -> list[Span]:
    """Each sentence, and each pair of neighbours. In a whole window, the rest drowns out a line.

    `stops` and `pauses` are the places after full stops and after commas. A long sentence is cut
    at a pause, or where it has none, in the middle of its words.
    """
    longest, bounds = max(min(_SENTENCE, room // 2), 1), [0]
    for stop in (*stops, length):
        while stop - bounds[-1] > longest:
            limit = bounds[-1] + longest
            pause = pauses[at - 1] if (at := bisect_right(pauses, limit)) else 0
            bounds.append(pause if pause - bounds[-1] >= _SHORTEST_SENTENCE else limit)
        if stop - bounds[-1] >= _SHORTEST_SENTENCE or bounds[-1] < stop == length:
            bounds.append(stop)
    return [*pairwise(bounds), *zip(bounds, bounds[2:], strict=False)]


def cut_edges(length: int, room: int, stops: Sequence[int]) -> list[list[Span]]:
    """For each sentence, its starts and ends of several lengths, if it is long enough for any."""
    edges = (
        [
            span
            for size in _EDGES
            if size < end - start and size <= room
            for span in ((start, start + size), (end - size, end))
        ]
        for start, end in pairwise((0, *stops, length))
    )
    return [own for own in edges if own]


def cut_fragments(length: int, room: int) -> list[Span]:
    """Short spans that overlap by half, whatever the punctuation."""
    size = min(FRAGMENT, room)
    return cut_windows(length, size, size // 2)


def window_of(spans: Sequence[Span], passage: Span) -> int:
    """The index of the first window that reaches the passage's end."""
    return bisect_left(spans, passage[1], key=lambda span: span[1])


def added_lengths(spans: Sequence[Span]) -> list[int]:
    """How many tokens each window adds to those before it."""
    return [end - before for (_, before), (_, end) in pairwise([(0, 0), *spans])]
