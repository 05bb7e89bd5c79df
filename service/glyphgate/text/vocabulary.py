"""Our encoder's tokenizer: one token for each code point."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import Normalization, TextBatch, code_points
from glyphgate.text.ragged import Ragged
from glyphgate.text.tokenizer import SpecialTokens, TokenIds, Tokens

PAD, UNKNOWN, CLS = 0, 1, 2
FIRST_CHARACTER = 3
# These take the first ids in every vocabulary, which is how the encoder finds them for its bias.
PUNCTUATION = ".!?,;:\"'()"

SPECIALS = SpecialTokens(prefix=(CLS,), suffix=(), unknown=UNKNOWN)


class Vocabulary:
    """Normalized characters in id order, after `[PAD]`, `[UNK]` and `[CLS]`."""

    specials = SPECIALS

    def __init__(
        self, characters: str = PUNCTUATION, normalization: int = Normalization.KEEP_FORMS
    ) -> None:
        if not characters.startswith(PUNCTUATION) or len(set(characters)) != len(characters):
            raise ValueError(f"a vocabulary starts with {PUNCTUATION} and repeats no character")
        self.characters, self.normalization = characters, Normalization(normalization)
        points = code_points(characters)
        # `encode` clips every higher code point to the last entry, which stays `UNKNOWN`.
        self._ids = np.full(int(points.max()) + 2, UNKNOWN, dtype=np.int32)
        self._ids[points] = np.arange(FIRST_CHARACTER, len(self))

    def __len__(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    def extended(self, texts: Iterable[str], min_count: int = 2) -> "Vocabulary":
        """Adds the characters of `texts`; known ones keep their ids.

        Rare characters are left out, so that training also teaches the model `[UNK]`.
        """
        counts = Counter(self.normalization.apply("".join(texts)))
        frequent = {character for character, count in counts.items() if count >= min_count}
        added = sorted(frequent - set(self.characters), key=lambda c: (-counts[c], c))
        return Vocabulary(self.characters + "".join(added), self.normalization)

    def encode(self, points: NDArray[np.uint32]) -> TokenIds:
        """Ids of normalized code points, without `[CLS]`."""
        return self._ids.take(points, mode="clip")

    def encode_text(self, text: str) -> TokenIds:
        return self.encode(code_points(self.normalization.apply(text)))

    def tokenize(self, texts: TextBatch) -> Tokens:
        ids = self.encode(texts.points.values)
        rows = Ragged(ids, texts.points.starts)
        return Tokens(rows, texts.origins, texts.origins + 1, ids == UNKNOWN)
