"""Finds the rules' phrases. A batch is scanned once for each style, however many there are."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from glyphgate.gate.rules.folding import FoldedTexts, fillers
from glyphgate.gate.rules.sounds import by_sound, phrase_sounds
from glyphgate.text.normalize import text_of
from glyphgate.text.windows import Span

MAX_GAP = 4
"""Fillers between two characters of a phrase. The emoji of a family is four."""

_LATIN = filter(str.isalpha, map(chr, range(0x250)))
_WORD_KINDS = {**dict.fromkeys(_LATIN, "letter"), **dict.fromkeys("0123456789", "digit")}

_Hit = tuple[int, int, int]
"""A key, and its span in the string that was searched."""


class Style(NamedTuple):
    by_sound: bool
    gaps: bool


class Term:
    """Phrases of which one part of a rule needs any one, under the keys that find them."""

    def __init__(self, rule: int, part: int, whole_words: bool) -> None:
        self.rule, self.part, self.whole_words = rule, part, whole_words
        self.keys: dict[Style, dict[str, list[tuple[str, str]]]] = defaultdict(dict)
        """Each key's phrases, and the spelling of those that hold symbols which the key lacks."""

    def add(self, phrase: str, style: Style) -> None:
        for spelt in sorted(phrase_sounds(phrase)) if style.by_sound else (phrase,):
            key = _letters(spelt) if style.gaps else spelt
            tight = spelt.replace(" ", "") if style.gaps and key else key
            keys = self.keys[style if key else style._replace(gaps=False)]
            keys.setdefault(key or spelt, []).append((phrase, tight if tight != key else ""))


class _Automaton:
    def __init__(self, style: Style, terms: dict[str, list[Term]]) -> None:
        self.style, self.keys = style, list(terms)
        self.search = AhoCorasick(self.keys, store_patterns=False).find_matches_as_indexes
        numbers: dict[tuple[Term, ...], int] = {}
        self.owners = [numbers.setdefault(tuple(own), len(numbers)) for own in terms.values()]
        """For each key, a position in `terms`."""
        self.terms = list(numbers)


class Scan:
    """One automaton's pass over a batch. With gaps, it reads the text less its fillers."""

    def __init__(self, automaton: _Automaton, texts: FoldedTexts) -> None:
        self._automaton, style = automaton, automaton.style
        points = by_sound(texts.points) if style.by_sound else texts.points
        self._text = self._searched = text_of(points)
        self._offsets: Sequence[int] = range(len(points))
        self._starts = texts.starts
        if style.gaps:
            letters = texts.letters
            self._searched, self._offsets = text_of(points.take(letters)), letters.data
            self._starts = letters.searchsorted(texts.starts).tolist()

    def sightings(self) -> Iterator[tuple[int, "Sighting"]]:
        """Each with its row."""
        found: dict[tuple[int, int], list[_Hit]] = defaultdict(list)
        owners, row_end = self._automaton.owners, 0
        for hit in self._automaton.search(self._searched, overlapping=True):
            if hit[1] >= row_end:
                row = bisect_right(self._starts, hit[1]) - 1
                row_end = self._starts[row + 1]
            found[row, owners[hit[0]]].append(hit)
        for (row, owner), hits in found.items():
            for term in self._automaton.terms[owner]:
                yield row, Sighting(term, self, hits)

    def places(self, term: Term, hits: list[_Hit]) -> Iterator[tuple[str, Span]]:
        """The phrases that really stand at these hits. Most rules need only the first."""
        text, offsets, keys = self._text, self._offsets, self._automaton.keys
        phrases = term.keys[self._automaton.style]
        for key, first, last in hits:
            for phrase, with_symbols in phrases[keys[key]]:
                start, end = offsets[first], offsets[last - 1] + 1
                if with_symbols:
                    if not (span := _around(with_symbols, text, start)):
                        continue
                    start, end = span
                elif end - start > last - first + MAX_GAP and _has_wide_gap(offsets[first:last]):
                    continue
                if not (term.whole_words and _cuts_word(text, start, end)):
                    yield phrase, (start, end)


class Sighting(NamedTuple):
    """The hits in one text at which a term may stand."""

    term: Term
    scan: Scan
    hits: list[_Hit]


class PhraseIndex:
    def __init__(self, terms: Iterable[Term]) -> None:
        styles: dict[Style, dict[str, list[Term]]] = defaultdict(lambda: defaultdict(list))
        for term in terms:
            for style, keys in term.keys.items():
                for key in keys:
                    styles[style][key].append(term)
        self._automata = [_Automaton(style, own) for style, own in styles.items()]

    def find(self, texts: FoldedTexts) -> Iterator[tuple[int, Sighting]]:
        for automaton in self._automata:
            yield from Scan(automaton, texts).sightings()


def _letters(phrase: str) -> str:
    if phrase.isalnum():
        return phrase
    filler = fillers().data
    return "".join(c for c in phrase if not filler[ord(c)])


def _has_wide_gap(offsets: Sequence[int]) -> bool:
    return any(after - before > MAX_GAP + 1 for before, after in pairwise(offsets))


def _around(phrase: str, text: str, place: int) -> Span | None:
    """The phrase around its first letter. Its own symbols must be there, or c++ would be c."""
    before, _, after = phrase.partition(text[place])
    firsts, lasts = _reach(text, place, before[::-1], -1), _reach(text, place, after, 1)
    return (max(firsts), min(lasts) + 1) if firsts and lasts else None


def _reach(text: str, place: int, characters: str, step: int) -> set[int]:
    """Where the last of the characters can stand, each at most a gap from the one before."""
    reached, filler = {place}, fillers().data
    for character in characters:
        behind, reached = reached, set()
        for last in behind:
            # The batch ends with a mark that is no filler, which also stops a walk at -1.
            for at in range(last + step, last + step * (MAX_GAP + 2), step):
                if text[at] == character:
                    reached.add(at)
                if not filler[ord(text[at])]:
                    break
    return reached


def _cuts_word(text: str, start: int, end: int) -> bool:
    """Letters and digits are words apart, so qq is found in qq12345."""
    kind = _WORD_KINDS.get
    return kind(text[start], "") == kind(text[start - 1]) or (
        kind(text[end - 1], "") == kind(text[end])
    )
