"""The rules' regular expressions. RE2 runs them in linear time, whatever they are."""

import re
from collections.abc import Iterator, Sequence

import re2

from glyphgate.gate.editable import quoted
from glyphgate.text.normalize import normalize

_ESCAPE_OR_WIDE = re.compile(r"\\?([^\x00-\x7f])|\\.")


def _options(megabytes: int = 8) -> re2.Options:
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    options.never_capture = True
    options.max_mem = megabytes << 20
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
    for found in re2.compile(pattern, _options()).finditer(text):
        if found.end() > found.start():
            yield found.span()


class PatternSet:
    """Finds which of many patterns match, in one pass."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._set = re2.Set.SearchSet(_options(64))
        for pattern in patterns:
            self._set.Add(pattern)
        self._set.Compile()

    def find(self, text: str) -> set[str]:
        return {self._patterns[index] for index in self._set.Match(text) or ()}
