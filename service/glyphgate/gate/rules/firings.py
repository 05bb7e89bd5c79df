"""Counts what each rule and phrase fires on. It needs neither a model nor labels."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from glyphgate.gate.editable import MAX_PHRASE
from glyphgate.gate.rules.rule_set import RuleSet

_MOST_EXAMPLES, _CONTEXT = 3, 8


@dataclass
class PhraseTally:
    rule: str
    phrase: str
    """Or a pattern."""
    fires: int = 0
    """Texts in which it takes part in its rule's match."""
    right: int | None = None
    """Of those, the ones that have the rule's label, if the texts have labels."""
    examples: list[str] = field(default_factory=list)
    """The first few, each with the words around it."""


class Firings:
    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._phrases: dict[tuple[str, str], PhraseTally] = {}
        self.by_rule: Counter[str] = Counter()

    @property
    def phrases(self) -> list[PhraseTally]:
        """Those that fired, the most frequent first."""
        return sorted(self._phrases.values(), key=lambda tally: -tally.fires)

    def add(self, text: str, truth: Collection[str] | None = None) -> None:
        for match in self._rules.matches(text):
            rule = match.rule
            self.by_rule[rule.id] += 1
            for phrase, (start, end) in dict(reversed(list(match.findings()))).items():
                tally = self._phrases.setdefault((rule.id, phrase), PhraseTally(rule.id, phrase))
                tally.fires += 1
                if truth is not None:
                    tally.right = (tally.right or 0) + (rule.label in truth)
                if len(tally.examples) < _MOST_EXAMPLES:
                    before, after = text[max(start - _CONTEXT, 0) : start], text[end:][:_CONTEXT]
                    tally.examples.append(f"{before}【{text[start:end][:MAX_PHRASE]}】{after}")
