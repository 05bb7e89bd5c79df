"""Counts what each rule does to labelled texts."""

from collections.abc import Sequence
from dataclasses import dataclass

from glyphgate.bundle.task import Choices, Task
from glyphgate.gate.gate import Gate
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import RuleSet


@dataclass
class RuleTally:
    id: str
    label: str
    fires: int = 0
    """Texts that it matches, whether or not it is asked."""
    right: int = 0
    """Of those, the ones that have its label."""
    decides: int = 0
    """Texts whose answer it gives."""
    mends: int = 0
    """Of those, the ones that would be wrong with no rules."""
    breaks: int = 0
    """Of those, the ones that it gets wrong and would be right with no rules."""


class RuleTallies:
    def __init__(self, task: Task, rules: RuleSet, with_rules: Gate, without_rules: Gate) -> None:
        self._task = task
        self._rules, self._with, self._without = rules, with_rules, without_rules
        self._tallies = {rule.id: RuleTally(rule.id, rule.label) for rule in rules.rules}
        self.rows = self.errors_without_rules = self.errors_with_rules = 0

    @property
    def tallies(self) -> Sequence[RuleTally]:
        return list(self._tallies.values())

    def add(self, readings: Readings, truth: Choices) -> None:
        for text, holds in zip(readings.texts.originals, self._task.members(truth), strict=True):
            for match in self._rules.matches(text):
                self._tallies[match.rule.id].fires += 1
                self._tallies[match.rule.id].right += bool(
                    holds[self._task.labels.index(match.rule.label)]
                )
        decisions = self._with.decide(readings)
        was_right = self._task.right(self._without.decide(readings).labels, truth).tolist()
        is_right = self._task.right(decisions.labels, truth).tolist()
        self.rows += len(truth)
        self.errors_without_rules += was_right.count(False)
        self.errors_with_rules += is_right.count(False)
        for row, (rule_id, _) in decisions.rules.items():
            tally = self._tallies[rule_id]
            tally.decides += 1
            tally.mends += is_right[row] > was_right[row]
            tally.breaks += is_right[row] < was_right[row]
