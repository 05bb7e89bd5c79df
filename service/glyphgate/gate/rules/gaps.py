"""What may stand between the characters of a phrase whose rule has `gaps`."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.rules.folding import END, FoldedTexts
from glyphgate.gate.rules.neighbours import go_together
from glyphgate.gate.rules.styled import MARKS
from glyphgate.text.normalize import code_points
from glyphgate.text.windows import Span

MAX_GAP = 4
"""Fillers between two characters. An emoji is one filler, however many code points it has."""

_MOST_POINTS = MAX_GAP * 8
_FIRST_IDEOGRAPH_PLANE, _FIRST_SYMBOL = 0x20000, 0x2190
_ATTACHED = np.array([*MARKS, *range(0x1F3FB, 0x1F400)])  # combining marks and skin tones
_FIRST_FLAG_HALF, _LAST_FLAG_HALF = 0x1F1E6, 0x1F1FF
_JOINER, _KEYCAP = 0x200D, "\u20e3"
_KEYCAP_DIGIT = re.compile(f"[0-9]{_KEYCAP}")
# An ASCII full stop is missing, since 退.货 is the usual way to hide a word.
_CLAUSE_MARK = re.compile("[，。！？；：、…｡,!?;]")


@cache
def _fillers() -> NDArray[np.bool_]:
    """For each code point, whether it is a space, mark, symbol or emoji."""
    table = np.zeros(0x110000, np.bool_)
    table[:_FIRST_IDEOGRAPH_PLANE] = [not chr(p).isalnum() for p in range(_FIRST_IDEOGRAPH_PLANE)]
    table[[ord(END), ord("\n")]] = False
    table[ord("ℹ")] = True  # the one emoji that is a letter
    return table


def without_fillers(phrase: str) -> str:
    if phrase.isalnum() and "ℹ" not in phrase:
        return phrase
    is_filler = _fillers().data
    return "".join(c for c in _KEYCAP_DIGIT.sub("", phrase) if not is_filler[ord(c)])


class Gaps:
    """The gaps of one batch. Offsets are those of its folded text."""

    def __init__(self, texts: FoldedTexts) -> None:
        self._texts = texts

    @cached_property
    def is_letter(self) -> NDArray[np.bool_]:
        """For each character, whether it is no filler."""
        is_letter: NDArray[np.bool_] = ~_fillers().take(self._texts.points)
        if _KEYCAP in self._texts.text:
            is_letter[[found.start() for found in _KEYCAP_DIGIT.finditer(self._texts.text)]] = False
        return is_letter

    def allow(self, offsets: Sequence[int]) -> bool:
        """Whether the letters at these offsets are near enough to be one phrase."""
        first, last = offsets[0], offsets[-1]
        fillers = last + 1 - first - len(offsets)
        if fillers > MAX_GAP and not all(self._is_narrow(*pair) for pair in pairwise(offsets)):
            return False
        if not (fillers and self._joins_clauses(first, last)):
            return True
        # Nobody ends a clause after every character, as in 加，微，信.
        return len(offsets) > 2 and all(after - before > 1 for before, after in pairwise(offsets))

    def around(self, phrase: str, text: str, place: int) -> Span | None:
        """A phrase around its first letter. Its own symbols must be there, or c++ would be c."""
        before, _, after = phrase.partition(text[place])
        starts = self._reach(text, place, before[::-1], -1)
        ends = self._reach(text, place, after, 1)
        return (max(starts), min(ends) + 1) if starts and ends else None

    def _reach(self, text: str, place: int, characters: str, step: int) -> set[int]:
        """Where the last of the characters can stand, each at most a gap from the one before."""
        reached, is_letter = {place}, self.is_letter.data
        for character in characters:
            behind, reached = reached, set()
            for last in behind:
                at = last + step
                while self._is_narrow(*sorted((last, at))):
                    if text[at] == character:
                        reached.add(at)
                    if is_letter[at]:  # `END` counts as one, so the walk also stops at index -1
                        break
                    at += step
        return reached

    def _is_narrow(self, before: int, after: int) -> bool:
        points = after - before - 1
        return points <= MAX_GAP or (
            points <= _MOST_POINTS and self._widths[after - 1] - self._widths[before] <= MAX_GAP
        )

    @cached_property
    def _widths(self) -> NDArray[np.float64]:
        """A running count of characters, to which the later parts of an emoji add nothing."""
        texts, points = self._texts, self._texts.points
        widths = np.where((points >= _FIRST_FLAG_HALF) & (points <= _LAST_FLAG_HALF), 0.5, 1.0)
        before = code_points(texts.sent).take(np.asarray(texts.origins) - 1)
        widths[(before == _JOINER) & (points >= _FIRST_SYMBOL)] = 0
        widths[np.isin(points, _ATTACHED)] = 0
        return widths.cumsum()

    def _joins_clauses(self, first: int, last: int) -> bool:
        """Whether a match runs from the end of one clause into the next, as in 真假，货到付款."""
        text, origins = self._texts.text, self._texts.origins
        return (
            text[last + 1].isalnum()
            and bool(_CLAUSE_MARK.search(self._texts.sent, origins[first], origins[last]))
            and (text[first - 1].isalnum() or go_together(text[last], text[last + 1]))
        )
