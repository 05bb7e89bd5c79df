"""Finds where subword tokens lie in their texts, which the tokenizers library does not say from
version 1.0 on.

Each character is spelled as the tokenizer spells it alone. A text's tokens then spell what its
characters do, whatever the normalizer and the model, and the two can be walked side by side.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from glyphgate.text.ragged import Indexes

_REMEMBERED = 2**15  # callers choose the characters, so the memory for them has a limit
_WORD_MARKS = re.compile(r"[▁Ġ\s]")  # SentencePiece's space, byte-level BPE's, and plain ones
_RARE_LETTER = "\N{CUNEIFORM SIGN DAG KISIM5 TIMES BALAG}"
_SLACK = 8
"""How far a token is looked for, after characters that a normalizer rewrote together."""

Key = TypeVar("Key")
Value = TypeVar("Value")


class Pieces(Protocol):
    """What alignment needs of a tokenizer."""

    unknown: int
    added: dict[int, str]
    """The tokens that are matched in a text as they stand, such as `[MASK]`."""

    def encode(self, text: str) -> list[int]: ...

    def piece(self, token: int) -> str:
        """The token as the vocabulary writes it, without a mark such as `##`."""
        ...


class _Spelled(NamedTuple):
    text: str
    letters: str
    owners: list[int]
    """For each letter, and for their end, the index of its character."""

    @classmethod
    def of(cls, text: str, spellings: list[str]) -> "_Spelled":
        owners = [index for index, spelling in enumerate(spellings) for _ in spelling]
        return cls(text, "".join(spellings), [*owners, len(text)])


class _Memo(dict[Key, Value]):
    """A function's results. It is read for each character, where `lru_cache` is slow."""

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function

    def __missing__(self, key: Key) -> Value:
        if len(self) >= _REMEMBERED:
            self.clear()
        self[key] = value = self._function(key)
        return value


class Aligner:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._added = re.compile("|".join(map(re.escape, pieces.added.values())) or "(?!)")
        self._characters = _Memo(partial(_spell_character, pieces))
        self._tokens = _Memo(partial(_spell_token, pieces, self._characters))
        self._joins = _Memo(partial(_joins_unknown, pieces))

    def __reduce__(self) -> tuple[type["Aligner"], tuple[Pieces]]:
        return Aligner, (self._pieces,)

    def spans(self, texts: Sequence[str], tokens: Sequence[list[int]]) -> tuple[Indexes, Indexes]:
        """Where each token begins and ends in the texts, laid end to end. Spaces belong to no
        token, and a character that several tokens share belongs to each."""
        begins: list[int] = []
        ends: list[int] = []
        start = 0
        for text, ids in zip(texts, tokens, strict=True):
            spellings = list(map(self._characters.__getitem__, text))
            pieces = list(map(self._tokens.__getitem__, ids))
            stop = start + len(text)
            # In most Chinese texts, each character is one token.
            if spellings == pieces and "" not in pieces:
                begins += range(start, stop)
                ends += range(start + 1, stop + 1)
            else:
                spelled = _Spelled.of(text, spellings)
                for begin, end in self._walk(spelled, ids, pieces):
                    begins.append(start + begin)
                    ends.append(start + end)
            start = stop
        return np.array(begins, np.intp), np.array(ends, np.intp)

    def _walk(
        self, spelled: _Spelled, ids: list[int], pieces: list[str]
    ) -> Iterator[tuple[int, int]]:
        letters, owners, unknown, at = spelled.letters, spelled.owners, self._pieces.unknown, 0
        for token, piece in zip(ids, pieces, strict=True):
            first = at
            if token == unknown:
                at = bisect_left(owners, self._past_unknown(spelled.text, owners[at]))
            elif (found := letters.find(piece, at, at + len(piece) + _SLACK)) >= 0:
                first, at = found, found + len(piece)
            yield owners[first], owners[at - 1] + 1 if at > first else owners[first]

    def _past_unknown(self, text: str, begin: int) -> int:
        """The end of the unknown token that starts at `begin`."""
        if written := self._added.match(text, begin):
            return written.end()
        end = min(begin + 1, len(text))
        if self._joins[text[begin:end]]:
            while end < len(text) and self._joins[text[end]] and not self._added.match(text, end):
                end += 1
        return end


def _letters(piece: str) -> str:
    """Decomposed, since a normalizer may compose several characters. In one case, since a
    character that has no token of its own is spelled as it was sent."""
    return unicodedata.normalize("NFD", _WORD_MARKS.sub("", piece).casefold())


def _spell_character(pieces: Pieces, character: str) -> str:
    itself = _letters(character) or "\ufffd"
    tokens = pieces.encode(character)
    return "".join(
        itself if one == pieces.unknown else _letters(pieces.piece(one)) for one in tokens
    )


def _spell_token(pieces: Pieces, characters: Mapping[str, str], token: int) -> str:
    if token in pieces.added:
        return "".join(characters[character] for character in pieces.added[token])
    return _letters(pieces.piece(token))


def _joins_unknown(pieces: Pieces, character: str) -> bool:
    """Whether an unknown token goes on through this character. WordPiece's takes a whole word, and
    SentencePiece's takes a run of unknown characters."""
    return pieces.encode(_RARE_LETTER + character + _RARE_LETTER) == pieces.encode(_RARE_LETTER)
