"""A pretrained model's tokenizer. It reads the texts as sent, as it did in training."""

import re
from itertools import chain
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from glyphgate.text.alignment import Aligner
from glyphgate.text.normalize import LATEST, Normalization, TextBatch
from glyphgate.text.ragged import Indexes, Ragged, starts_of
from glyphgate.text.tokenizer import SpecialTokens, Tokens

_HALF_PAIR = re.compile("[\ud800-\udfff]")  # it has no UTF-8, which the library needs


class _Library:
    """The tokenizers library, before version 1.0 or from it on, with no padding or truncation."""

    def __init__(self, definition: bytes, unknown: int) -> None:
        self.unknown = unknown
        tokenizer: Any = tokenizers.Tokenizer.from_str(definition.decode())
        self._prefix = getattr(tokenizer.model, "continuing_subword_prefix", None) or ""
        self._suffix = getattr(tokenizer.model, "end_of_word_suffix", None) or ""
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
            added = tokenizer.added_tokens
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            added = tokenizer.get_added_tokens_decoder()
        self._tokenizer = tokenizer
        self.added = {token: entry.content for token, entry in added.items()}

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        # Before 1.0, the plain method also works out offsets.
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)
        return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]

    def piece(self, token: int) -> str:
        piece: str = self._tokenizer.id_to_token(token)
        return piece.removeprefix(self._prefix).removesuffix(self._suffix)


class Subwords:
    def __init__(
        self, definition: bytes, specials: SpecialTokens, normalization: int = LATEST
    ) -> None:
        """`definition` is the content of a `tokenizer.json`. `normalization` is the lexicon's."""
        self.specials, self.normalization = specials, Normalization(normalization)
        self._library = _Library(definition, specials.unknown)
        self._aligner = Aligner(self._library)

    def tokenize(self, texts: TextBatch) -> Tokens:
        originals = [_HALF_PAIR.sub("\ufffd", text) for text in texts.originals]
        rows = self._library.encode_batch(originals)
        ids = Ragged(
            np.fromiter(chain.from_iterable(rows), np.int32), starts_of([len(row) for row in rows])
        )
        begins, ends = self._aligner.spans(originals, rows)
        size, is_unknown = texts.sent_starts[-1], ids.values == self.specials.unknown
        unknown = _covered(begins[is_unknown], ends[is_unknown], size)
        unknown |= ~_covered(begins, ends, size)
        ends[:-1] = np.minimum(ends[:-1], begins[1:])  # a shared character goes to its last token
        return Tokens(ids, begins, ends, unknown[texts.origins] & (texts.points.values != ord(" ")))


def _covered(begins: Indexes, ends: Indexes, size: int) -> NDArray[np.bool_]:
    depth = np.bincount(begins, minlength=size + 1) - np.bincount(ends, minlength=size + 1)
    return np.asarray(depth.cumsum() > 0)
