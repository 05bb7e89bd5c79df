"""Matches a user's rules against texts as they were sent."""

import hashlib
import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path

from glyphgate.errors import RuleError
from glyphgate.gate.rules.folding import FoldedTexts, fold
from glyphgate.gate.rules.pattern_syntax import translated
from glyphgate.gate.rules.patterns import PatternSet, pattern_spans
from glyphgate.gate.rules.phrases import Finding, PhraseIndex, Sighting, Term
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_file import NO_RULES, read_rules
from glyphgate.gate.rules.spelling import Style
from glyphgate.text.windows import Span

log = logging.getLogger(__name__)

# The parts of a rule. Those from 0 up are the groups of phrases of which it needs one each.
_UNLESS, _EXCEPT = -1, -2


class _Condition:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        groups = [[*rule.any, *rule.listed], *([phrase] for phrase in rule.all)]
        self.needs = groups if rule.any or rule.any_file else groups[1:]
        self.patterns = {
            translated(one, rule.simplified, numerals): one
            for one in rule.regex
            for numerals in {False, rule.numerals}
        }

    def terms(self, index: int) -> Iterator[Term]:
        rule = self.rule
        for part, phrases in (*enumerate(self.needs), (_UNLESS, rule.unless), (_EXCEPT, rule.but)):
            # A wider veto would let abuse through: 没电，脑残 is not the 电脑残 of an exception.
            style = rule.style if part >= 0 else Style(rule.homophones and part == _UNLESS)
            term = Term(index, part, rule.whole_words)
            term.add(phrases, style, rule.simplified)
            yield term
            if rule.numerals:
                # 一直 is still a veto after a number, where its 1 is the end of a longer word.
                term = Term(index, part, rule.whole_words and part >= 0)
                forms = (fold(one, rule.simplified, plain=True, numerals=True) for one in phrases)
                changed = (new for new, old in zip(forms, phrases, strict=True) if new != old)
                term.add(changed, style, rule.simplified)
                yield term


class Match:
    """What a text holds of one rule. A `RuleSet` returns only those that hold."""

    def __init__(
        self, condition: _Condition, texts: FoldedTexts, row: int, found: Sequence[Sighting | str]
    ) -> None:
        """`found` has the rule's phrases that may stand in the text, and its patterns that do."""
        self.rule, self._condition, self._texts, self._row = condition.rule, condition, texts, row
        self._sightings = [one for one in found if not isinstance(one, str)]
        self._patterns = [one for one in found if isinstance(one, str)]
        self._clear: list[Span] = []
        """If the text holds an exception, the stretches that none covers."""
        self.as_written: Match | None = None
        """Where styled characters or numerals were read as plain ones, the match without that."""

    def spans(self) -> Iterator[Span]:
        """Where the rule's phrases and patterns stand in the text as sent."""
        return map(itemgetter(1), self.findings())

    def findings(self) -> Iterator[Finding]:
        """Each phrase with its first span as sent, and each pattern with its first few."""
        if self.as_written:
            return _without_repeats(chain(self._findings(), self.as_written.findings()))
        return self._findings()

    def _findings(self) -> Iterator[Finding]:
        for part in range(len(self._condition.needs)):
            for phrase, span in self._places(part):
                yield phrase, self._texts.sent_span(self._row, span)
        for pattern in self._patterns:
            for span in self._pattern_spans(pattern):
                yield self._condition.patterns[pattern], self._texts.sent_span(self._row, span)

    def holds(self) -> bool:
        if self.rule.unless and any(self._places(_UNLESS)):
            return False
        if self.rule.but and (covered := sorted(span for _, span in self._places(_EXCEPT))):
            self._clear = list(_outside(covered, *self._texts.span_of(self._row)))
            self._patterns = [one for one in self._patterns if any(self._pattern_spans(one))]
        if self.rule.regex and not self._patterns:
            return False
        return all(any(self._places(part)) for part in range(len(self._condition.needs)))

    def _places(self, part: int) -> Iterator[Finding]:
        """Each phrase's first place outside the exceptions, but every place of an exception."""
        clear, done = self._clear, set[str]()
        for term, scan, hits in self._sightings:
            for phrase, span in scan.places(term, hits, done) if term.part == part else ():
                if not clear or span[1] <= clear[bisect_right(clear, (span[0] + 1,)) - 1][1]:
                    if part != _EXCEPT:
                        done.add(phrase)
                    yield phrase, span

    def _pattern_spans(self, pattern: str) -> Iterator[Span]:
        text, offset = _lines(self._texts, self._row)
        clear = [(max(a - offset, 0), b - offset) for a, b in self._clear] or [(0, len(text))]
        return ((a + offset, b + offset) for a, b in pattern_spans(pattern, text, clear))


def _without_repeats(findings: Iterator[Finding]) -> Iterator[Finding]:
    seen = set()
    for finding in findings:
        if finding not in seen:
            seen.add(finding)
            yield finding


def _outside(covered: list[Span], start: int, end: int) -> Iterator[Span]:
    for first, last in covered:
        if first >= start:
            yield start, first
        start = max(start, last)
    yield start, end


def _lines(texts: FoldedTexts, row: int) -> tuple[str, int]:
    """What patterns see, and its offset. Without outer line breaks, `$` is the last word's end."""
    start, end = texts.span_of(row)
    text = texts.text[start:end].lstrip("\n")
    return text.rstrip("\n"), end - len(text)


class _Matcher:
    """For the rules of one file, which all fold a text alike."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._all = _Index({rank: _Condition(rule) for rank, rule in enumerate(rules)})
        wanting = {rank: _Condition(rule) for rank, rule in enumerate(rules) if rule.numerals}
        self._with_numerals = _Index(wanting) if wanting else None

    def find(self, sent: Sequence[str], most: int | None) -> dict[int, list[Match]]:
        if not self._rules:
            return {}
        simplified = self._rules[0].simplified
        texts = FoldedTexts(sent, simplified)
        found = self._all.holding(texts, most)
        # A styled character may be a letter, as in ⓢⓟⓐⓜ, or a filler, as in 骗Ⓜ️子. Both count.
        readings = [(self._all, texts.styled_rows(), False)]
        if self._with_numerals:
            readings.append((self._with_numerals, texts.numeral_rows(), True))
        for index, rows, numerals in readings:
            if rows:
                plain = FoldedTexts([sent[row] for row in rows], simplified, True, numerals)
                for at, matches in index.holding(plain, most).items():
                    own = found.setdefault(rows[at], {})
                    for rank, match in matches.items():
                        match.as_written, own[rank] = own.get(rank), match
        return {row: [own[at] for at in sorted(own)[:most]] for row, own in sorted(found.items())}


class _Index:
    """Finds the phrases and patterns of many rules at once."""

    def __init__(self, conditions: dict[int, _Condition]) -> None:
        self._conditions = conditions
        self._phrases = PhraseIndex(t for at, one in conditions.items() for t in one.terms(at))
        self._users: dict[str, list[int]] = defaultdict(list)
        for index, condition in conditions.items():
            for pattern in condition.patterns:
                self._users[pattern].append(index)
        self._patterns = PatternSet(sorted(self._users))

    def holding(self, texts: FoldedTexts, most: int | None) -> dict[int, dict[int, Match]]:
        """By row, and then by the rule's rank."""
        found: dict[int, dict[int, list[Sighting | str]]] = defaultdict(lambda: defaultdict(list))
        for row, sighting in self._phrases.find(texts):
            found[row][sighting.term.rule].append(sighting)
        for row in range(len(texts.starts) - 1 if self._users else 0):
            for pattern in sorted(self._patterns.find(_lines(texts, row)[0])):
                for index in self._users[pattern]:
                    found[row][index].append(pattern)
        holding: dict[int, dict[int, Match]] = {}
        for row, own in found.items():
            for index in sorted(own):
                condition = self._conditions[index]
                if len(own[index]) < len(condition.needs):
                    continue
                if (match := Match(condition, texts, row, own[index])).holds():
                    holding.setdefault(row, {})[index] = match
                    if len(holding[row]) == most:
                        break
        return holding


class RuleSet:
    """Matches come highest priority first, and in the file's order where that is equal."""

    def __init__(
        self, rules: Sequence[Rule] = (), files: Sequence[Path] = (), is_bare: bool = False
    ) -> None:
        self.rules, self._is_bare = rules, is_bare
        self.files = files
        """The rule file and its word lists."""
        spelt = "".join(rule.model_dump_json(exclude_defaults=True) for rule in rules).encode()
        self.version = hashlib.sha256(spelt).hexdigest()[:12] if rules else ""
        """Changes with the rules and their word lists, but not with comments or layout."""
        ranked = sorted(rules, key=lambda rule: -rule.priority)
        self._always = _Matcher([rule for rule in ranked if rule.always])
        self._fallback = _Matcher([rule for rule in ranked if not rule.always])

    @classmethod
    def load(cls, path: Path, labels: Sequence[str]) -> "RuleSet":
        found = read_rules(path, labels)
        for warning in found.warnings:
            log.warning(warning)
        return cls(found.rules, found.files, found.is_bare)

    def __reduce__(self) -> tuple[type["RuleSet"], tuple[object, ...]]:
        return RuleSet, (self.rules, self.files, self._is_bare)

    def __len__(self) -> int:
        return len(self.rules)

    def check_replaces(self, old: "RuleSet") -> None:
        """Refuses a reload that ends all rules without saying so."""
        if old.rules and self._is_bare:
            raise RuleError(f'{self.files[0]}: ends after "rules:", as if cut short; {NO_RULES}')
        if old.rules and old.files and not self.files:
            raise RuleError(f"{old.files[0]}: the file is gone; {NO_RULES}")

    def always(self, texts: Sequence[str], most: int | None = 1) -> dict[int, list[Match]]:
        """By row, the first few of the rules marked `always` that match a text."""
        return self._always.find(texts, most)

    def fallback(self, texts: Sequence[str], most: int | None = 1) -> dict[int, list[Match]]:
        """The same of the other rules."""
        return self._fallback.find(texts, most)

    def matches(self, text: str) -> list[Match]:
        """Every rule that matches."""
        matchers = self._always, self._fallback
        return [match for one in matchers for match in one.find([text], None).get(0, ())]
