"""Tells text that the model can read from text in another script, or of unknown characters.

A vocabulary holds Latin letters and stray foreign characters, so a known character is not enough:
most of the text must also be in a script that dev texts were written in.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Indexes, span_sums, starts_of

# A script is the model's own once it leads in this share of the dev texts.
_USUAL_SHARE = 0.02
_DECIDING_SHARE = 1 / 3
MIXED_LATIN = "mixed latin"
"""Among the scripts, it lets Latin letters count neither for a text nor against it."""


class _Script(NamedTuple):
    name: str
    worth: int
    """How much one character says: a brand name in Latin letters must not outweigh a remark."""
    ranges: Sequence[tuple[int, int]]


# Later ranges overrule earlier ones.
_SCRIPTS = (
    _Script("other", 1, [(0, 0x10FFFF)]),
    _Script("symbols", 3, [(0x2190, 0x2BFF), (0x1F000, 0x1FAFF)]),
    _Script("digits and punctuation", 0, [(0, 0xBF), (0x2000, 0x218F), (0x3000, 0x303F)]),
    _Script("latin", 1, [(0x61, 0x7A), (0xC0, 0x24F), (0x1E00, 0x1EFF)]),
    _Script("greek", 1, [(0x370, 0x3FF)]),
    _Script("cyrillic", 1, [(0x400, 0x52F)]),
    _Script("arabic", 1, [(0x600, 0x6FF)]),
    _Script("thai", 1, [(0xE00, 0xE7F)]),
    _Script("hangul", 3, [(0x1100, 0x11FF), (0x3130, 0x318F), (0xAC00, 0xD7FF)]),
    # Japanese can be three quarters Han characters.
    _Script("kana", 9, [(0x3040, 0x30FF), (0xFF66, 0xFF9F)]),
    _Script("han", 3, [(0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]),
)


def _build_table() -> NDArray[np.uint8]:
    table = np.zeros(0x110000, dtype=np.uint8)
    for index, script in enumerate(_SCRIPTS):
        for first, last in script.ranges:
            table[first : last + 1] = index
    return table


_SCRIPT_OF = _build_table()


class Alphabet(NamedTuple):
    votes: NDArray[np.int8]
    """For each code point."""

    def readable(self, texts: TextBatch) -> NDArray[np.bool_]:
        totals = starts_of(self.votes.take(texts.points.values)).take(texts.points.starts)
        return totals[1:] > totals[:-1]


@lru_cache(8)  # export makes a gate for each fold, and a server for each edit of the rules
def _alphabet(by_script: bytes, known: bytes | None) -> Alphabet:
    usual = np.frombuffer(by_script, np.int8).take(_SCRIPT_OF)
    if known is None:
        return Alphabet(usual)
    votes, points = -abs(usual), np.frombuffer(known, "<u4")
    votes[points] = usual[points]
    return Alphabet(votes)


class Readability:
    def __init__(self, scripts: Collection[str]) -> None:
        votes = [max(s.worth, 1) if s.name in scripts else -s.worth for s in _SCRIPTS]
        if MIXED_LATIN in scripts and "latin" not in scripts:
            votes[[script.name for script in _SCRIPTS].index("latin")] = 0
        self._votes = np.array(votes, dtype=np.int8)

    def readable(
        self, texts: TextBatch, unknown: NDArray[np.bool_], starts: Indexes, ends: Indexes
    ) -> NDArray[np.bool_]:
        """For spans of the normalized texts, of whose characters a reader lacks `unknown`."""
        return span_sums(self._votes_in(texts, unknown), starts, ends) > 0

    def alphabet(self, known: NDArray[np.uint32] | None = None) -> Alphabet:
        """For a reader that knows these code points, or all."""
        return _alphabet(self._votes.tobytes(), None if known is None else known.tobytes())

    def may_decide(
        self, texts: TextBatch, unknown: NDArray[np.bool_], starts: Indexes, ends: Indexes
    ) -> NDArray[np.bool_]:
        """Whether these parts of texts may decide for the whole. A ruled line may not."""
        own = span_sums(self._votes_in(texts, unknown) > 0, starts, ends)
        return np.asarray(own >= _DECIDING_SHARE * np.maximum(ends - starts, 1))

    def _votes_in(self, texts: TextBatch, unknown: NDArray[np.bool_]) -> NDArray[np.int8]:
        votes = self._votes.take(_SCRIPT_OF.take(texts.points.values))
        if np.count_nonzero(unknown):
            votes[unknown] = -abs(votes[unknown])
        return votes


def usual_scripts(texts: TextBatch) -> tuple[str, ...]:
    """The scripts that these texts are written in, the commonest first."""
    # The small addition lets digits lead in a text that has nothing else.
    worths = np.array([script.worth for script in _SCRIPTS]) + 1e-6
    leads: Counter[str] = Counter()
    for row in range(len(texts)):
        counts = np.bincount(_SCRIPT_OF.take(texts.points[row]), minlength=len(_SCRIPTS))
        leads[_SCRIPTS[int((counts * worths).argmax())].name] += 1
    least = _USUAL_SHARE * len(texts)
    return tuple(name for name, count in leads.most_common() if count >= least)
