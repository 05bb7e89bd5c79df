"""Tells text that the model can read from text in another script, or of unknown characters.

A vocabulary holds Latin letters and stray foreign characters, so a known character is not enough:
most of the text must also be in a script that dev texts were written in.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.reading import Reading
from glyphgate.text.normalize import NormalizedText
from glyphgate.text.vocabulary import UNKNOWN, TokenIds
from glyphgate.text.windows import Span

# A script is the model's own once it leads in this share of the dev texts.
_USUAL_SHARE = 0.02
_DECIDING_SHARE = 1 / 3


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


class Readability:
    def __init__(self, scripts: Collection[str]) -> None:
        votes = [max(s.worth, 1) if s.name in scripts else -s.worth for s in _SCRIPTS]
        self._votes = np.array(votes, dtype=np.int8)[_SCRIPT_OF]

    def readable(self, reading: Reading) -> bool:
        return bool(sum(self._votes_in(reading.text, reading.ids, reading.focus).tolist()) > 0)

    def says_enough(self, text: NormalizedText, ids: TokenIds, span: Span) -> bool:
        """Whether this part of a text may decide for the whole. A ruled line may not."""
        votes = self._votes_in(text, ids, span)
        return bool(np.count_nonzero(votes > 0) >= _DECIDING_SHARE * len(votes))

    def _votes_in(self, text: NormalizedText, ids: TokenIds, span: Span) -> NDArray[np.int8]:
        start, end = span
        votes = self._votes.take(text.points[start:end])
        unknown = ids[start:end] == UNKNOWN
        if np.count_nonzero(unknown):
            votes[unknown] = -abs(votes[unknown])
        return votes


def usual_scripts(readings: Sequence[Reading]) -> tuple[str, ...]:
    """The scripts that these texts are written in, the commonest first."""
    # The small addition lets digits lead in a text that has nothing else.
    worths = np.array([script.worth for script in _SCRIPTS]) + 1e-6
    leads: Counter[str] = Counter()
    for reading in readings:
        counts = np.bincount(_SCRIPT_OF.take(reading.text.points), minlength=len(_SCRIPTS))
        leads[_SCRIPTS[int((counts * worths).argmax())].name] += 1
    least = _USUAL_SHARE * len(readings)
    return tuple(name for name, count in leads.most_common() if count >= least)
