"""How a model reads a text. Training, export and serving take it from the model's tokenizer.

Each code point maps to one code point or to none, so an offset in the result leads back to the
text as sent. The tables are spelled out, not taken from `unicodedata`, so that a model reads the
same tokens under every Python version.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.han import simplified_table
from glyphgate.text.ragged import Indexes, Ragged, starts_of

_DROPPED = (
    (0x0000, 0x001F),  # controls, line breaks and tabs among them
    (0x007F, 0x009F),
    (0x00AD, 0x00AD),  # soft hyphen
    (0x034F, 0x034F),  # grapheme joiner
    (0x061C, 0x061C),  # Arabic letter mark
    (0x180E, 0x180E),  # Mongolian vowel separator
    (0x200B, 0x200F),  # zero-width space, joiners, direction marks
    (0x2028, 0x202E),  # line separators, direction overrides
    (0x2060, 0x206F),  # word joiner, invisible operators, isolates
    (0xFE00, 0xFE0F),  # variation selectors
    (0xFEFF, 0xFEFF),  # byte order mark
    (0xE0000, 0xE01EF),  # tags, more variation selectors
)
INVISIBLE = (
    *((0x00AD, 0x00AD), (0x034F, 0x034F), (0x061C, 0x061C), (0x115F, 0x1160), (0x17B4, 0x17B5)),
    *((0x180B, 0x180F), (0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0x3164, 0x3164)),
    *((0xFE00, 0xFE0F), (0xFEFF, 0xFEFF), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8)),
    *((0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A), (0xE0000, 0xE0FFF)),
)
"""Unicode's Default_Ignorable_Code_Point."""
_SPACES = (0x00A0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000)
_PUNCTUATION = {"。": ".", "｡": ".", "“": '"', "”": '"', "‘": "'", "’": "'"}


def _first_table() -> NDArray[np.uint32]:
    table = np.arange(0x110000, dtype="<u4")
    for point in range(0x0250):  # the Latin blocks
        lower = chr(point).lower()
        if len(lower) == 1:
            table[point] = ord(lower)
    table[0xFF01:0xFF5F] = table[0x21:0x7F]
    table[list(_SPACES)] = ord(" ")
    table[0xD800:0xE000] = 0xFFFD  # half a surrogate pair cannot be encoded again
    for wide, narrow in _PUNCTUATION.items():
        table[ord(wide)] = ord(narrow)
    for first, last in _DROPPED:
        table[first : last + 1] = 0
    return table


class Normalization(IntEnum):
    """By the version that bundles, checkpoints and lexicons store. A version never changes."""

    KEEP_FORMS = 1
    """Folds case and width, and drops line breaks and most invisible characters."""
    FOLD_FORMS = 2
    """Also reads traditional characters as simplified, and drops all spaces and invisibles."""

    @cached_property
    def table(self) -> NDArray[np.uint32]:
        """Code point to normalized code point; 0 drops it."""
        if self is Normalization.KEEP_FORMS:
            return _first_table()
        table = simplified_table().take(_first_table())
        table[table == ord(" ")] = 0
        for first, last in INVISIBLE:
            table[first : last + 1] = 0
        return table

    def apply(self, text: str) -> str:
        """The normalized text, without offsets. On short texts this is quicker than a batch."""
        return text.translate(self.table.data).replace("\0", "")


LATEST = max(Normalization)


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


def text_of(points: NDArray[np.uint32]) -> str:
    return points.tobytes().decode("utf-32-le")


class TextBatch:
    """Texts after normalization, with the way back to offsets in the originals."""

    def __init__(self, originals: Sequence[str], normalization: Normalization) -> None:
        self.originals, self.normalization = originals, normalization
        self.sent_starts = starts_of(map(len, originals))
        """Where each text starts when the originals lie end to end."""
        mapped = normalization.table.take(code_points("".join(originals)))
        self.origins = (mapped != 0).nonzero()[0]
        """Where each normalized character stands in them."""
        self.points = Ragged(mapped.take(self.origins), self.origins.searchsorted(self.sent_starts))

    def __len__(self) -> int:
        return len(self.originals)

    def take(self, rows: Indexes) -> "TextBatch":
        return TextBatch(list(map(self.originals.__getitem__, rows.tolist())), self.normalization)

    def blank_rows(self) -> list[int]:
        text = text_of(self.points.values)
        starts = self.points.starts.tolist()
        if " " not in text and len(set(starts)) == len(starts):
            return []
        return [
            row for row, span in enumerate(pairwise(starts)) if not text[slice(*span)].strip(" ")
        ]

    def sent_spans(self, rows: Indexes, starts: Indexes, ends: Indexes) -> tuple[Indexes, Indexes]:
        """Where non-empty spans of `points.values` stand in their own texts as sent."""
        before = self.sent_starts[rows]
        return self.origins[starts] - before, self.origins[ends - 1] + 1 - before


def normalize(text: str) -> str:
    """For what no model reads, such as column names and stored fingerprints."""
    return Normalization.KEEP_FORMS.apply(text)
