"""One token per code point."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import code_points

PAD, UNKNOWN, CLS = 0, 1, 2
FIRST_CHARACTER = 3
# These take the first ids in every vocabulary, which is how the encoder finds them for its bias.
PUNCTUATION = ".!?,;:\"'()"

TokenIds = NDArray[np.int32]


class Vocabulary:
    """Normalized characters in id order, after `[PAD]`, `[UNK]` and `[CLS]`."""

    def __init__(self, characters: str = PUNCTUATION) -> None:
        if not characters.startswith(PUNCTUATION) or len(set(characters)) != len(characters):
            raise ValueError(f"a vocabulary starts with {PUNCTUATION} and repeats no character")
        self.characters = characters
        points = code_points(characters)
        # The spare last entry is where `take` clips every higher code point to.
        self._ids = np.full(int(points.max()) + 2, UNKNOWN, dtype=np.int32)
        self._ids[points] = np.arange(FIRST_CHARACTER, len(self))

    def __len__(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    def extended(self, texts: Iterable[str], min_count: int = 2) -> "Vocabulary":
        """Adds the characters of normalized `texts`; known ones keep their ids.

        Rare characters are left out, so that training also teaches the model `[UNK]`.
        """
        counts = Counter(character for text in texts for character in text)
        frequent = {character for character, count in counts.items() if count >= min_count}
        added = sorted(frequent - set(self.characters), key=lambda c: (-counts[c], c))
        return Vocabulary(self.characters + "".join(added))

    def encode(self, points: NDArray[np.uint32]) -> TokenIds:
        """Ids of normalized code points, without `[CLS]`."""
        return self._ids.take(points, mode="clip")


def pad_batch(windows: list[TokenIds]) -> tuple[TokenIds, TokenIds]:
    """The encoder's inputs: rows that start with `[CLS]` and end in padding, and their lengths."""
    lengths = [len(window) + 1 for window in windows]
    ids = np.zeros((len(windows), max(lengths)), dtype=np.int32)
    ids[:, 0] = CLS
    for row, window in enumerate(windows):
        ids[row, 1 : lengths[row]] = window
    return ids, np.array(lengths, dtype=np.int32)
