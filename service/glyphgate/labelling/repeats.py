"""Tells texts that say the same thing, such as one message with another order number."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import LATEST, code_points

_NUMBER, _NO_WORD = re.compile(r"\d+"), re.compile(r"[\W_]+")
_LEAST_OVERLAP = 0.7
# MinHash: two texts with that overlap agree in one of the bands 999 times in 1,000.
_BANDS, _HASHES_IN_A_BAND = 26, 4
_MULTIPLIERS = np.random.default_rng(0).integers(
    2**64, size=(_BANDS, _HASHES_IN_A_BAND, 1), dtype=np.uint64
) | np.uint64(1)
_MOST_CHARACTERS = 2000


def gist(text: str) -> str:
    """What is left without case, punctuation, emoji and the digits of numbers."""
    normalized = LATEST.apply(text)
    return _NO_WORD.sub("", _NUMBER.sub("0", normalized)) or normalized


def _pairs(own: str) -> NDArray[np.uint64]:
    points = code_points(own[:_MOST_CHARACTERS].ljust(2)).astype(np.uint64)
    return points[:-1] << np.uint64(21) | points[1:]


class NearRepeats:
    """A text nearly repeats another if they share 70% of their pairs of characters."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._gists: set[str] = set()
        self._by_band: dict[int, str] = {}
        for text in texts:
            self._note(own := gist(text), _bands(_pairs(own)))

    def admit(self, text: str) -> bool:
        """Whether the text is new. If so, it is not the next time."""
        if (own := gist(text)) in self._gists:
            return False
        bands = _bands(pairs := _pairs(own))
        if alike := {self._by_band[band] for band in bands if band in self._by_band}:
            ours = set(pairs.tolist())
            for theirs in (set(_pairs(other).tolist()) for other in alike):
                if len(ours & theirs) >= _LEAST_OVERLAP * len(ours | theirs):
                    return False
        self._note(own, bands)
        return True

    def _note(self, own: str, bands: list[int]) -> None:
        self._gists.add(own)
        # A band keeps only its latest text, so texts of one template cost no more than others.
        self._by_band.update(dict.fromkeys(bands, own))


def _bands(pairs: NDArray[np.uint64]) -> list[int]:
    mixed = pairs * _MULTIPLIERS[0, 0]
    mixed ^= mixed >> np.uint64(32)
    return list((mixed * _MULTIPLIERS).min(axis=2).sum(axis=1).tolist())
