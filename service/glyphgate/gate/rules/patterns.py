"""The rules' regular expressions. RE2 runs them in linear time, whatever they are."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import re2

from glyphgate.gate.editable import quoted
from glyphgate.text.windows import Span

_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
_MOST_SPANS = 32
# An automaton's states grow with its patterns: one for thousands spends its time building them.
_GROUP_SIZE = 64
# RE2 needs room for states beside a pattern, so whatever fits the first fits a group alone.
_PATTERN_BYTES, _GROUP_BYTES = 1 << 20, 1 << 23


def _options(memory: int = _PATTERN_BYTES) -> re2.Options:
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    options.never_capture = True
    options.max_mem = memory
    return options


def check_pattern(pattern: str, as_written: str) -> None:
    try:
        compiled = re2.compile(pattern, _options())
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        if any(opening in as_written for opening in _LOOKAROUNDS):
            cause = "it has no lookahead or lookbehind; list the words to spare under except"
        raise ValueError(f"{quoted(as_written)} is not valid RE2: {cause}") from error
    if compiled.search(""):
        raise ValueError(f"{quoted(as_written)} matches where there is no text; make it need some")


def pattern_spans(pattern: str, text: str, within: Iterable[Span]) -> Iterator[Span]:
    """The first few. Each search is linear, but one from every match on need not be."""
    spans = _spans(re2.compile(pattern.encode(), _options()), text, within)
    return (span for span in islice(spans, _MOST_SPANS) if span[1] > span[0])


def _spans(compiled: Any, text: str, within: Iterable[Span]) -> Iterator[Span]:
    """On bytes, as RE2 would encode the whole of a string again for each stretch."""
    encoded, done, last = text.encode(), 0, 0
    for start, end in within:
        if end <= start:
            continue
        first = last + len(text[done:start].encode())
        done, last = end, first + len(text[start:end].encode())
        for found in compiled.finditer(encoded, first, last):
            at = start + len(encoded[first : found.start()].decode(errors="ignore"))
            yield at, at + len(found[0].decode(errors="ignore"))


class PatternSet:
    """Finds which of many patterns match, in one pass for each group of them."""

    def __init__(self, patterns: Sequence[str]) -> None:
        starts = range(0, len(patterns), _GROUP_SIZE)
        self._groups = [
            group for start in starts for group in _compile(patterns[start : start + _GROUP_SIZE])
        ]

    def find(self, text: str) -> list[str]:
        encoded = text.encode()
        return [
            patterns[index]
            for patterns, compiled in self._groups
            for index in compiled.Match(encoded) or ()
        ]


def _compile(patterns: Sequence[str]) -> list[tuple[Sequence[str], re2.Set]]:
    """One group, or several where the patterns are too large to share one."""
    compiled = re2.Set.SearchSet(_options(_GROUP_BYTES))
    for pattern in patterns:
        compiled.Add(pattern)
    try:
        compiled.Compile()
    except re2.error:
        if not (half := len(patterns) // 2):
            raise
        return _compile(patterns[:half]) + _compile(patterns[half:])
    return [(patterns, compiled)]
