"""Which texts of a pool are most worth a label."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from glyphgate.labelling.repeats import NearRepeats, gist
from glyphgate.text.normalize import code_points

_FEATURES, _MOST_CHARACTERS = 1_048_573, 200
_DECAY = 0.5
# The most doubted texts resemble each other, so variety chooses among up to six times as many.
_MOST_CANDIDATES, _DOUBTFUL_SHARE = 6, 0.1


def first_new(texts: Iterator[str], count: int, seen: NearRepeats) -> list[str]:
    return list(islice(filter(seen.admit, texts), count))


def by_variety(texts: Sequence[str], candidates: int | None = None) -> Iterator[str]:
    """Next comes the text with the most common words that the texts before it lack.

    Words are single characters and pairs. Each is worth the logarithm of how many texts hold it,
    and half as much after each use. Only the first `candidates` texts are given.
    """
    if not texts:
        return
    features = list(map(_features, texts))
    worth = np.log(np.bincount(np.concatenate(features)).clip(1))

    def entry(at: int) -> tuple[float, int]:
        return -float(worth[features[at]].sum()) / (len(features[at]) + 1), at

    heap = sorted(map(entry, range(len(texts))[:candidates]))
    while heap:
        # Worth only falls, so a text that is still the best after an update is the best of all.
        now = entry(heapq.heappop(heap)[1])
        if heap and now > heap[0]:
            heapq.heappush(heap, now)
        else:
            worth[features[now[1]]] *= _DECAY
            yield texts[now[1]]


def by_doubt(texts: Sequence[str], margins: Sequence[float], count: int) -> Iterator[str]:
    """The first `count` are a varied choice of those with low margins. The rest follow in order."""
    ordered = [texts[at] for at in np.argsort(margins, kind="stable")]
    candidates = min(max(round(_DOUBTFUL_SHARE * len(texts)), count), _MOST_CANDIDATES * count)
    yield from by_variety(ordered, candidates)
    yield from ordered[candidates:]


def _features(text: str) -> NDArray[np.int32]:
    points = code_points(gist(text)[:_MOST_CHARACTERS]).astype(np.int64)
    pairs = points[:-1] * 0x110000 + points[1:]
    return np.unique(np.concatenate([points, pairs]) % _FEATURES).astype(np.int32)
