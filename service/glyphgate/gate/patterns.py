"""The rules' regular expressions. RE2 runs them in linear time, whatever they are."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import re2

from glyphgate.gate.editable import quoted
from glyphgate.text.normalize import normalize

_ESCAPE_OR_WIDE = re.compile(r"\\?([^\x00-\x7f])|\\.")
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


def checked_pattern(pattern: str) -> str:
    """The pattern as it must be to match normalized text: `？` becomes a literal `?`."""
    normalized = _ESCAPE_OR_WIDE.sub(_literal, pattern)
    try:
        compiled = re2.compile(normalized, _options())
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(f"{quoted(pattern)} is not valid RE2: {cause}") from error
    if compiled.search(""):
        raise ValueError(f"{quoted(pattern)} matches where there is no text; make it need some")
    return normalized


def _literal(found: re.Match[str]) -> str:
    return re.escape(normalize(found[1])) if found[1] else found[0]


def pattern_spans(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    """The first few. Each search is linear, but one from every match on need not be."""
    for found in islice(re2.compile(pattern, _options()).finditer(text), _MOST_SPANS):
        if found.end() > found.start():
            yield found.span()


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
