"""Finds the rules' phrases. A batch is scanned once for each style, however many there are."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from glyphgate.gate.rules.folding import FoldedTexts, fillers
from glyphgate.gate.rules.sounds import phrase_sounds
from glyphgate.text.normalize import code_points, text_of
from glyphgate.text.windows import Span

MAX_GAP = 4
"""Fillers between two characters of a phrase. The emoji of a family is four."""

_PAST_LATIN = "\u0250"
_LATIN = filter(str.isalpha, map(chr, range(ord(_PAST_LATIN))))
_WORD_KINDS = {**dict.fromkeys(_LATIN, "letter"), **dict.fromkeys("0123456789", "digit")}

_Hit = tuple[int, int, int]
"""A key, and its span in the string that was searched."""


class Style(NamedTuple):
    simplified: bool
    by_sound: bool
    gaps: bool


class Term(NamedTuple):
    """The part of a rule that seeks a key. The plain phrases of a list all share one."""

    rule: int
    part: int
    whole_words: bool
    phrase: str = ""
    """Where it is not the key itself."""
    with_symbols: str = ""
    """The spelling of a phrase with gaps, where it has more than the key's letters."""


class PhraseGroup(NamedTuple):
    term: Term
    style: Style
    phrases: Iterable[str]


class _Automaton:
    def __init__(self, style: Style, terms: dict[str, list[Term]]) -> None:
        self.style, self.keys = style, list(terms)
        self.search = AhoCorasick(self.keys, store_patterns=False).find_matches_as_indexes
        numbers: dict[tuple[Term, ...], int] = {}
        self.owners = [numbers.setdefault(tuple(own), len(numbers)) for own in terms.values()]
        """For each key, a position in `terms`."""
        self.terms = list(numbers)


class _Scan:
    """One automaton's pass over a batch. With gaps, it reads the text less its fillers."""

    def __init__(self, automaton: _Automaton, texts: FoldedTexts) -> None:
        self.automaton, style = automaton, automaton.style
        self.text = self._searched = texts.spelt(style.simplified, style.by_sound)
        self.offsets: Sequence[int] = range(len(self.text))
        self._starts = texts.starts
        if style.gaps:
            letters = texts.letters
            self._searched = text_of(code_points(self.text).take(letters))
            self.offsets, self._starts = letters.data, letters.searchsorted(texts.starts).tolist()

    def hits(self) -> dict[int, dict[int, list[_Hit]]]:
        """By row, and then by the key's owners."""
        rows: dict[int, dict[int, list[_Hit]]] = {}
        owners, row_end = self.automaton.owners, 0
        for hit in self.automaton.search(self._searched, overlapping=True):
            if hit[1] >= row_end:
                row = bisect_right(self._starts, hit[1]) - 1
                own = rows[row] = defaultdict(list)
                row_end = self._starts[row + 1]
            own[owners[hit[0]]].append(hit)
        return rows


class Sighting(NamedTuple):
    """The places in one text where a term may stand. Most rules need to verify only the first."""

    term: Term
    scan: _Scan
    hits: list[_Hit]

    def places(self, within: Sequence[Span] = (), once: bool = True) -> Iterator[tuple[str, Span]]:
        """Each phrase and its span, if that lies within one of these sorted stretches."""
        (_, _, whole_words, phrase, with_symbols), scan, hits = self
        text, offsets, keys, done = scan.text, scan.offsets, scan.automaton.keys, set[int]()
        for key, first, last in hits:
            if key in done:
                continue
            start, end = offsets[first], offsets[last - 1] + 1
            if with_symbols:
                if not (span := _around(with_symbols, text, start)):
                    continue
                start, end = span
            elif end - start > last - first + MAX_GAP and _has_wide_gap(offsets[first:last]):
                continue
            is_latin = text[start] < _PAST_LATIN or text[end - 1] < _PAST_LATIN
            if whole_words and is_latin and _cuts_word(text, start, end):
                continue
            if within and end > within[bisect_right(within, (start + 1,)) - 1][1]:
                continue
            if once:
                done.add(key)
            yield phrase or keys[key], (start, end)


class PhraseIndex:
    def __init__(self, groups: Iterable[PhraseGroup]) -> None:
        styles: dict[Style, dict[str, list[Term]]] = defaultdict(lambda: defaultdict(list))
        for group in groups:
            for style, key, term in _keys(group):
                styles[style][key].append(term)
        self._automata = [_Automaton(style, terms) for style, terms in styles.items()]

    def find(self, texts: FoldedTexts) -> dict[int, list[Sighting]]:
        """By row, for the rows that have any."""
        found: dict[int, list[Sighting]] = defaultdict(list)
        for automaton in self._automata:
            scan = _Scan(automaton, texts)
            for row, own in scan.hits().items():
                found[row] += [
                    Sighting(term, scan, hits)
                    for owners, hits in own.items()
                    for term in automaton.terms[owners]
                ]
        return found


def _keys(group: PhraseGroup) -> Iterator[tuple[Style, str, Term]]:
    term, style, phrases = group
    for phrase in dict.fromkeys(phrases):
        for spelt in sorted(phrase_sounds(phrase)) if style.by_sound else (phrase,):
            key = _letters(spelt) if style.gaps else spelt
            if key == phrase:
                yield style, key, term
            elif not key:
                yield style._replace(gaps=False), spelt, term
            else:
                tight = spelt.replace(" ", "") if style.gaps else key
                symbols = tight if tight != key else ""
                yield style, key, term._replace(phrase=phrase, with_symbols=symbols)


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
