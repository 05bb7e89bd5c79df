"""Finds the rules' phrases. A batch is scanned once for each style, however many there are."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from glyphgate.gate.rules.cloaks import Uncloaked
from glyphgate.gate.rules.folding import FoldedTexts, fold
from glyphgate.gate.rules.gaps import Gaps, without_fillers
from glyphgate.gate.rules.sounds import ambiguous_pinyin, has_latin_vowel, has_sound, phrase_sounds
from glyphgate.gate.rules.spelling import Hit, Spelling, Style
from glyphgate.text.windows import Span

Finding = tuple[str, Span]
"""A phrase or pattern, and where it stands."""

_PIECE, _PLACES_A_TERM = 1000, 100
_PAST_LATIN = "\u0250"
_LATIN = filter(str.isalpha, map(chr, range(ord(_PAST_LATIN))))
_WORD_KINDS = {**dict.fromkeys(_LATIN, "letter"), **dict.fromkeys("0123456789", "digit")}


class Term:
    """Phrases of which one part of a rule needs any one, under the keys that find them."""

    def __init__(self, rule: int, part: int, whole_words: bool) -> None:
        self.rule, self.part, self.whole_words = rule, part, whole_words
        self.keys: dict[Style, dict[str, list[tuple[str, str]]]] = defaultdict(dict)
        """Each key's phrases, each with its whole spelling: a key lacks symbols and repeats."""

    def add(self, phrases: Iterable[str], style: Style, simplified: bool) -> None:
        open_style = Style(style.homophones, style.gaps)
        cloaked: list[tuple[str, str]] = []
        for phrase in _with_plain_forms(phrases, simplified):
            sounds = phrase_sounds(phrase) if style.by_sound else [phrase]
            for spelt in sounds if style.homophones else [phrase]:
                if style.gaps and (key := without_fillers(spelt)):
                    self._put(open_style, key, phrase, spelt.replace(" ", ""))
                else:
                    self._put(Style(style.homophones), spelt, phrase, spelt)
            if style.uncloaks and _can_be_cloaked(phrase, style):
                cloaked += [(phrase, spelt) for spelt in sounds]
                if style.pinyin:
                    cloaked += [(phrase, one) for own in sounds for one in ambiguous_pinyin(own)]
        self._put_cloaked(cloaked, style)
        if style.repeats and style.pinyin:
            # Read as pinyin, spaaam has other syllables than spam, so it is also sought by letter.
            latin = dict.fromkeys(phrase for phrase, _ in cloaked if has_latin_vowel(phrase))
            self._put_cloaked([(one, one) for one in latin], Style(gaps=style.gaps, repeats=True))

    def _put_cloaked(self, cloaked: list[tuple[str, str]], style: Style) -> None:
        """Takes phrases, each with one spelling of it."""
        if cloaked:
            texts = FoldedTexts([spelt for _, spelt in cloaked], simplified=False)
            keys = Uncloaked(texts, Gaps(texts), style).keys()
            for (phrase, _), (key, whole) in zip(cloaked, keys, strict=True):
                self._put(style, key, phrase, whole)

    def _put(self, style: Style, key: str, phrase: str, whole: str) -> None:
        self.keys[style].setdefault(key, []).append((phrase, whole))


def _with_plain_forms(phrases: Iterable[str], simplified: bool) -> Iterable[str]:
    """A styled character alone stays as it is, or a rule against ㊙ would match 秘书."""
    forms: dict[str, None] = {}
    for phrase in phrases:
        plain = fold(phrase, simplified, plain=True)
        forms[phrase] = forms[plain if len(plain.strip()) > 1 else phrase] = None
    return forms


def _can_be_cloaked(phrase: str, style: Style) -> bool:
    has_symbols = style.gaps and without_fillers(phrase) != phrase.replace(" ", "")
    return not has_symbols and (style.repeats or has_sound(phrase))


class _Automaton:
    def __init__(self, style: Style, terms: dict[str, list[Term]]) -> None:
        self.style, self.keys = style, list(terms)
        self.longest = max(map(len, self.keys))
        self._compiled = AhoCorasick(self.keys, store_patterns=False)
        numbers: dict[tuple[Term, ...], int] = {}
        self.owners = [numbers.setdefault(tuple(own), len(numbers)) for own in terms.values()]
        """For each key, a position in `terms`."""
        self.terms = list(numbers)

    def search(self, text: str, offset: int) -> list[Hit]:
        hits = self._compiled.find_matches_as_indexes(text, overlapping=True)
        return [(key, a + offset, b + offset) for key, a, b in hits] if offset else hits


class Scan:
    """One automaton's pass over a batch."""

    def __init__(self, automaton: _Automaton, texts: FoldedTexts, gaps: Gaps) -> None:
        self._automaton, self._text, style = automaton, texts.text, automaton.style
        self._spelling = (Uncloaked if style.uncloaks else Spelling)(texts, gaps, style)
        self._pieces: dict[int, dict[int, list[Hit]]] = {}

    def sightings(self) -> Iterator[tuple[int, "Sighting"]]:
        """Each with its row."""
        found: dict[tuple[int, int], Iterable[Hit]]
        starts, terms = self._spelling.starts, self._automaton.terms
        # A long list has a hit at most places, of which the first few decide and fill the evidence.
        # So long texts are searched only as far as each term asks, if the terms are few.
        if starts[-1] > (len(starts) - 1) * max(_PIECE, _PLACES_A_TERM * len(terms)):
            found = {
                (row, owner): _HitsOnDemand(self, owner, *span)
                for row, span in enumerate(pairwise(starts))
                for owner in range(len(terms))
            }
        else:
            found = dict(self._all_hits())
        for (row, owner), hits in found.items():
            for term in terms[owner]:
                yield row, Sighting(term, self, hits)

    def places(self, term: Term, hits: Iterable[Hit], done: set[str]) -> Iterator[Finding]:
        """The phrases that really stand at these hits, but for those that are done."""
        keys, phrases = self._automaton.keys, term.keys[self._automaton.style]
        text, locate = self._text, self._spelling.locate
        for key, first, last in hits:
            for phrase, whole in phrases[keys[key]]:
                if phrase not in done and (span := locate(phrase, whole, first, last)):
                    is_latin = text[span[0]] < _PAST_LATIN or text[span[1] - 1] < _PAST_LATIN
                    if not (is_latin and term.whole_words and _cuts_word(text, *span)):
                        yield phrase, span

    def piece(self, start: int, row_end: int) -> dict[int, list[Hit]]:
        """By owner, the hits that start in one piece of a text."""
        if start not in self._pieces:
            found = self._pieces[start] = defaultdict(list)
            end = min(start + _PIECE + self._automaton.longest, row_end)
            for hit in self._spelling.hits(self._automaton.search, start, end):
                if hit[1] < start + _PIECE:
                    found[self._automaton.owners[hit[0]]].append(hit)
        return self._pieces[start]

    def _all_hits(self) -> dict[tuple[int, int], list[Hit]]:
        """By row and owner."""
        found: dict[tuple[int, int], list[Hit]] = defaultdict(list)
        owners, starts, row_start, row_end = self._automaton.owners, self._spelling.starts, 0, 0
        for hit in self._spelling.hits(self._automaton.search, 0, starts[-1]):
            if not row_start <= hit[1] < row_end:
                row = bisect_right(starts, hit[1]) - 1
                row_start, row_end = starts[row : row + 2]
            found[row, owners[hit[0]]].append(hit)
        return found


@dataclass
class _HitsOnDemand:
    scan: Scan
    owner: int
    start: int
    end: int

    def __iter__(self) -> Iterator[Hit]:
        for at in range(self.start, self.end, _PIECE):
            yield from self.scan.piece(at, self.end).get(self.owner, ())


class Sighting(NamedTuple):
    """The hits in one text at which a term may stand. Most rules need to verify only the first."""

    term: Term
    scan: Scan
    hits: Iterable[Hit]


class PhraseIndex:
    def __init__(self, terms: Iterable[Term]) -> None:
        styles: dict[Style, dict[str, list[Term]]] = defaultdict(lambda: defaultdict(list))
        for term in terms:
            for style, keys in term.keys.items():
                for key in keys:
                    styles[style][key].append(term)
        ordered = sorted(styles, key=lambda style: style.uncloaks)
        self._automata = [_Automaton(style, styles[style]) for style in ordered]

    def find(self, texts: FoldedTexts) -> Iterator[tuple[int, Sighting]]:
        gaps = Gaps(texts)
        for automaton in self._automata:
            yield from Scan(automaton, texts, gaps).sightings()


def _cuts_word(text: str, start: int, end: int) -> bool:
    """Letters and digits are words apart, so qq is found in qq12345."""
    kind = _WORD_KINDS.get
    return kind(text[start], "") == kind(text[start - 1]) or (
        kind(text[end - 1], "") == kind(text[end])
    )
