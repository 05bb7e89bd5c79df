"""Counts what each rule, phrase and key fires on, for `rules check`."""

from collections.abc import Collection
from dataclasses import dataclass, field

from glyphgate.gate.editable import MAX_PHRASE
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.text.windows import Span

_MOST_EXAMPLES, _CONTEXT = 3, 8


@dataclass
class Count:
    fires: int = 0
    right: int | None = None
    """Of those texts, the ones that have the rule's label, if the texts have labels."""
    examples: list[str] = field(default_factory=list)
    """The first few, each with the words around it."""

    def add(self, text: str, span: Span, is_right: bool | None) -> None:
        self.fires += 1
        if is_right is not None:
            self.right = (self.right or 0) + is_right
        if len(self.examples) < _MOST_EXAMPLES:
            start, end = span
            before, after = text[max(start - _CONTEXT, 0) : start], text[end:][:_CONTEXT]
            self.examples.append(f"{before}【{text[start:end][:MAX_PHRASE]}】{after}")


class RuleCounts:
    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self.by_rule = {rule.id: Count() for rule in rules.rules}
        self.by_phrase: dict[tuple[str, str], Count] = {}
        """By rule, and phrase or pattern."""
        self.by_key: dict[tuple[str, str], Count] = {}
        """By rule and key, the texts that the rule would miss without that key."""
        self._narrower: dict[tuple[str, str], RuleSet] = {}
        for rule in rules.rules:
            for key in rule.widening_keys:
                self.by_key[rule.id, key] = Count()
                self._narrower[rule.id, key] = RuleSet([rule.model_copy(update={key: False})])

    def add(self, text: str, truth: Collection[str] | None) -> None:
        for match in self._rules.matches(text):
            rule, findings = match.rule, list(match.findings())
            is_right = None if truth is None else rule.label in truth
            first = next(match.spans(), (0, 0))
            self.by_rule[rule.id].add(text, first, is_right)
            for key in rule.widening_keys:
                if not self._narrower[rule.id, key].matches(text):
                    self.by_key[rule.id, key].add(text, first, is_right)
            for phrase, span in dict(reversed(findings)).items():
                self.by_phrase.setdefault((rule.id, phrase), Count()).add(text, span, is_right)
