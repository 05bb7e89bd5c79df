"""Finds phrases behind repeated characters, near sounds and pinyin.

A text becomes a string of *units*: a character, or a syllable in Latin letters, each spelt by its
sound. With `repeats`, a run of equal units is searched as one. Near sounds alone would match a
great deal of ordinary Chinese, so such a match needs a *stand-in*, a character that is not the
phrase's own, to be *out of place*: expected beside neither of its neighbours.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.rules.folding import END, FoldedTexts
from glyphgate.gate.rules.gaps import MAX_GAP, Gaps
from glyphgate.gate.rules.neighbours import is_expected
from glyphgate.gate.rules.sounds import alphabet
from glyphgate.gate.rules.spelling import Hit, Search, Style
from glyphgate.text.normalize import text_of
from glyphgate.text.windows import Span

_WORD = re.compile("[a-z]+")
_SPACED_WORD = re.compile(rf"[a-z](?:(?:[^\w\n{END}]{{1,{MAX_GAP}}}[a-z](?![a-z]))+|[a-z]*)")
_AFTER_SYLLABLE = re.compile("[1-4]?[ '-]?")
_REACH = 3
"""Units on each side of a character that are searched with its second reading."""


class Uncloaked:
    """Like `Spelling`, but it finds only disguised phrases. `Spelling` finds the plain ones."""

    def __init__(self, texts: FoldedTexts, gaps: Gaps, style: Style) -> None:
        self._text, self._gaps, self._style = texts.text, gaps, style
        points = texts.points
        sounds = alphabet(style.near_sounds).first.take(points) if style.by_sound else points
        is_unit = gaps.is_letter.copy() if style.gaps else np.ones(len(points), np.bool_)
        is_misplaced = np.zeros(len(points), np.bool_)
        if style.near_sounds:
            is_misplaced = ~is_expected(points) & alphabet(True).is_chinese.take(points)
        self._is_misplaced, is_clue = is_misplaced, is_misplaced.copy()
        self._syllables = self._read_pinyin(sounds, is_unit) if style.pinyin else {}
        """Where each one ends, by where it starts."""
        if self._syllables:
            is_clue[list(self._syllables)] = True

        units = is_unit.nonzero()[0]
        self._sounds, is_clue = sounds.take(units), is_clue.take(units)
        starts_run = np.ones(len(units) + 1, np.bool_)
        if style.repeats:
            sounds = self._sounds
            # 1100 is not a cloaked 110, and the end of a text must stay.
            is_repeat = (sounds[1:] == sounds[:-1]) & (sounds[1:] > ord("9"))
            np.logical_not(is_repeat, out=starts_run[1:-1])
            is_clue[1:] |= is_repeat
        runs = starts_run.nonzero()[0]
        clues = is_clue.nonzero()[0].searchsorted(runs)
        self._units, self._runs, self._clues = units.data, runs.data, clues.data
        """`_runs` has each run's first unit, and `_clues` counts the clues before it. A clue is a
        unit that may be part of a cloak, and a hit with none is not worth verifying."""
        self._searched, offsets = text_of(self._sounds.take(runs[:-1])), units.take(runs[:-1])
        self.starts: list[int] = offsets.searchsorted(texts.starts).tolist()
        self._points, self._offsets = points, offsets

    def keys(self) -> Iterator[tuple[str, str]]:
        """Where the texts are phrases: each one's key, and the same with its repeats."""
        return zip(self._searched.split(END)[:-1], text_of(self._sounds).split(END), strict=False)

    def hits(self, search: Search, start: int, end: int) -> list[Hit]:
        clues, searched = self._clues, self._searched[start:end]
        hits = [hit for hit in search(searched, start) if clues[hit[1]] < clues[hit[2]]]
        if self._style.near_sounds:
            hits += self._second_hits(search, start, end)
        return hits

    def locate(self, phrase: str, whole: str, first: int, last: int) -> Span | None:
        if not (units := self._matched_units(whole, first, last)):
            return None
        text, syllables, style = self._text, self._syllables, self._style
        stand_ins = [at for at in units if text[at] not in phrase and at not in syllables]
        if stand_ins and style.near_sounds:
            if not self._is_suspicious(len(phrase), units, stand_ins):
                return None
        elif stand_ins and not style.homophones:
            return None
        if not syllables.keys().isdisjoint(units):
            units = [one for at in units for one in range(at, syllables.get(at, at + 1))]
        return (units[0], units[-1] + 1) if not style.gaps or self._gaps.allow(units) else None

    def _is_suspicious(self, length: int, units: Sequence[int], stand_ins: list[int]) -> bool:
        """The shorter a phrase is, the more ordinary text sounds like it."""
        if not self._syllables.keys().isdisjoint(units):
            return True
        if length > 2:
            return any(self._is_misplaced[at] for at in units)
        return length == 2 and all(self._is_misplaced[at] for at in stand_ins)

    def _matched_units(self, whole: str, first: int, last: int) -> Sequence[int]:
        """Their offsets, or none if the text repeats less than the phrase does."""
        units, runs = self._units, self._runs
        start, end = runs[first], runs[last]
        if end - start == last - first:
            return units[start:end] if len(whole) == last - first else ()
        needs = [len(list(run)) for _, run in groupby(whole)]
        if any(runs[at + 1] - runs[at] < need for at, need in enumerate(needs, first)):
            return ()
        # The first and last runs may go on in another word, as in 傻，傻比.
        inner_start = runs[first + 1] - needs[0] if last - first > 1 else start
        inner_end = runs[last - 1] + needs[-1]
        while inner_start > start and self._repeats(inner_start):
            inner_start -= 1
        while inner_end < end and self._repeats(inner_end):
            inner_end += 1
        return units[inner_start:inner_end]

    def _repeats(self, unit: int) -> bool:
        """Whether a unit is written like the one before it, and touches it."""
        before, at = self._units[unit - 1], self._units[unit]
        return (
            self._syllables.get(before, before + 1) == at and self._text[before] == self._text[at]
        )

    def _read_pinyin(
        self, sounds: NDArray[np.uint32], is_unit: NDArray[np.bool_]
    ) -> dict[int, int]:
        """Makes one unit of each syllable, with the tone and the spaces around it."""
        letters, text, ends = alphabet(self._style.near_sounds), self._text, {}
        for word in (_SPACED_WORD if self._style.gaps else _WORD).finditer(text):
            offsets = [at for at in range(*word.span()) if "a" <= text[at] <= "z"]
            for syllable in letters.syllable.finditer("".join(text[at] for at in offsets)):
                start, end = offsets[syllable.start()], offsets[syllable.end() - 1] + 1
                sounds[start], ends[start] = letters.of_pinyin[syllable[0]], end
                after = _AFTER_SYLLABLE.match(text, end)
                is_unit[start + 1 : after.end() if after else end] = False
                if text[start - 1] == " ":
                    is_unit[start - 1] = False
        return ends

    def _second_hits(self, search: Search, start: int, end: int) -> Iterator[Hit]:
        """A character that is out of place may be there for its other sound, as 嗨 for 黑."""
        offsets = self._offsets[start:end]
        sounds = alphabet(True).second.take(self._points.take(offsets))
        places = (sounds * self._is_misplaced.take(offsets)).nonzero()[0].tolist()
        padded, size = END * _REACH + self._searched[start:end] + END * _REACH, 2 * _REACH + 2
        excerpts = END.join(
            padded[at : at + _REACH] + chr(sounds[at]) + padded[at + _REACH + 1 : at + size - 1]
            for at in places
        )
        for key, first, last in search(excerpts, 0):
            if (place := first % size) <= _REACH < place + last - first:
                at = start + places[first // size] - _REACH + place
                yield key, at, at + last - first
