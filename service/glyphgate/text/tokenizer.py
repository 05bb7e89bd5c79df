"""What the reader needs of whatever turns texts into a model's tokens."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import Normalization, TextBatch
from glyphgate.text.ragged import Indexes, Ragged

TokenIds = NDArray[np.int32]


def padded(windows: Ragged) -> tuple[TokenIds, TokenIds]:
    """A padded graph's inputs: rows of ids that are filled up with zeros, and their lengths."""
    lengths = windows.lengths.astype(np.int32)
    width = int(np.maximum.reduce(lengths))
    if len(lengths) * width == len(windows.values):
        return windows.values.reshape(-1, width), lengths
    ids = np.zeros((len(lengths), width), np.int32)
    ids[np.arange(width, dtype=np.int32) < lengths[:, None]] = windows.values
    return ids, lengths


@dataclass(frozen=True)
class SpecialTokens:
    prefix: tuple[int, ...]
    """What stands before the text in every window, such as `[CLS]`."""
    suffix: tuple[int, ...]
    unknown: int

    def room(self, window_length: int) -> int:
        """How many of a text's tokens a window holds."""
        return window_length - len(self.prefix) - len(self.suffix)

    def frame(self, spans: Ragged) -> Ragged:
        """Spans of texts as the windows that a model takes."""
        before, after = (array("i", ids).tobytes() for ids in (self.prefix, self.suffix))
        rows = Ragged(spans.values.astype(np.int32, copy=False), spans.starts).as_bytes()
        ids = np.frombuffer(before + (after + before).join(rows) + after if rows else b"", np.int32)
        added = len(self.prefix) + len(self.suffix)
        return Ragged(ids, spans.starts + added * np.arange(len(spans.starts)))

    def pad_batch(self, spans: Sequence[TokenIds]) -> tuple[TokenIds, TokenIds]:
        ids, lengths = padded(self.frame(Ragged.of(spans)))
        return ids.copy(), lengths  # PyTorch warns of a read-only array


@dataclass(slots=True)
class Tokens:
    """The tokens of a batch of texts, without the special ones."""

    ids: Ragged
    begins: Indexes
    """For each token, where its characters begin in the texts as sent, laid end to end."""
    ends: Indexes
    unknown: NDArray[np.bool_]
    """For each normalized character, whether the model has no token for it."""


class Tokenizer(Protocol):
    """Several threads may call it at once, and it can be pickled."""

    normalization: Normalization
    """That of the batches which it takes. The lexicon reads them too."""

    @property
    def specials(self) -> SpecialTokens: ...

    def tokenize(self, texts: TextBatch) -> Tokens: ...
