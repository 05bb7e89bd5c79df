"""Finds where subword tokens lie in their texts, which the tokenizers library does not say from
version 1.0 on.

Each character is spelled as the tokenizer spells it alone. A text's tokens then spell what its
characters do, whatever the normalizer and the model, and the two can be walked side by side.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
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
    """A batch's texts, laid end to end."""

    text: str
    letters: str
    starts: Indexes
    """For each character, and for their end, where its letters start."""

    @classmethod
    def of(cls, text: str, spellings: list[str]) -> "_Spelled":
        lengths = np.fromiter(map(len, ["", *spellings]), np.intp, len(text) + 1)
        return cls(text, "".join(spellings), lengths.cumsum())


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
        text = "".join(texts)
        spelled = _Spelled.of(text, list(map(self._characters.__getitem__, text)))
        # For each token: its first letter, the letter after it, and the end of its text.
        firsts, stops, limits = list[int](), list[int](), list[int]()
        bounds = pairwise(accumulate(map(len, texts), initial=0))
        for (start, end), ids in zip(bounds, tokens, strict=True):
            at, limit = spelled.starts.item(start), spelled.starts.item(end)
            for is_unknown, group in groupby(ids, self._pieces.unknown.__eq__):
                pieces = list(map(self._tokens.__getitem__, group))
                if not is_unknown and spelled.letters.startswith("".join(pieces), at, limit):
                    cuts = list(accumulate(map(len, pieces), initial=at))
                    firsts += cuts[:-1]
                    stops += cuts[1:]
                    at = cuts[-1]
                    continue
                for piece in pieces:
                    if is_unknown:
                        first, at = at, self._past_unknown(spelled, at, end)
                    else:
                        first, at = _find(spelled.letters, piece, at, limit)
                    firsts.append(first)
                    stops.append(at)
            limits += [end] * len(ids)
        edges = np.array([firsts, stops, limits], np.intp)
        begins = np.minimum(spelled.starts.searchsorted(edges[0], "right") - 1, edges[2])
        return begins, np.maximum(spelled.starts.searchsorted(edges[1]), begins)

    def _past_unknown(self, spelled: _Spelled, letter: int, limit: int) -> int:
        """The letter after the unknown token that starts at `letter`. Its text ends at `limit`."""
        text, begin = spelled.text, int(spelled.starts.searchsorted(letter, "right")) - 1
        end = min(begin + 1, limit)
        if written := self._added.match(text, begin, limit):
            end = written.end()
        elif begin < limit and self._joins[text[begin]]:
            while (
                end < limit and self._joins[text[end]] and not self._added.match(text, end, limit)
            ):
                end += 1
        return int(spelled.starts[end])


def _find(letters: str, piece: str, at: int, limit: int) -> tuple[int, int]:
    """A piece that is nowhere near gets no letters."""
    found = letters.find(piece, at, min(at + len(piece) + _SLACK, limit))
    return (at, at) if found < 0 else (found, found + len(piece))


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
