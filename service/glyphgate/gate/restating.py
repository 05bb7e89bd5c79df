"""Keeps the stated promise true under other `always` rules than those it was fitted with.

Such a rule takes texts before the gate sees them. If it takes the easy ones, every error stays
among the fewer answers that the gate still accepts.
"""

import hashlib
import math

import numpy as np

from glyphgate.gate.decisions import ALWAYS_RULE, Decisions
from glyphgate.gate.parameters import FittedRules, GateParameters
from glyphgate.gate.rules.rule_set import RuleSet

_FEWEST_TEXTS = 100
_RESTATED_FROM, _WITHDRAWN_FROM = 1.05, 2.0
"""Multiples of the fitted bound."""
_CURE = "`glyphgate export --rules` fits the gate with them."


def describe_rules(rules: RuleSet) -> FittedRules:
    """Only those marked `always` count, and only which texts they match."""
    own = [rule for rule in rules.rules if rule.always]
    unmatched = {"id", "label", "priority", "review", "any_file"}
    spelt = sorted(rule.model_dump_json(exclude=unmatched, exclude_defaults=True) for rule in own)
    checksum = hashlib.sha256("".join(spelt).encode()).hexdigest()[:12] if own else ""
    return FittedRules(checksum=checksum, ids=tuple(rule.id for rule in own))


class RuleWatch:
    """Counts the texts that the rules take, and the answers that the gate accepts."""

    def __init__(self, fitted: FittedRules, present: FittedRules) -> None:
        self._fitted, self._has_lost_some = fitted, not set(fitted.ids) <= set(present.ids)
        self._taken = self._accepted = 0

    @classmethod
    def of(cls, gate: GateParameters, rules: RuleSet) -> "RuleWatch | None":
        """None where the rules are those that the gate was fitted with."""
        present = describe_rules(rules)
        return None if present.checksum == gate.rules.checksum else cls(gate.rules, present)

    def count(self, decisions: Decisions) -> None:
        rows = decisions.leaving
        self._taken += int(np.count_nonzero(decisions.steps[rows] == ALWAYS_RULE))
        self._accepted += int(np.count_nonzero(decisions.accepted[rows]))

    def restated(self, gate: GateParameters) -> GateParameters:
        if not gate.promises:
            return gate
        bound = gate.promised_error or max(gate.promises.values())
        factor, cause = self._growth(bound)
        if factor > _WITHDRAWN_FROM:
            return gate.without_promise(f"The promise is withdrawn, because {cause}. {_CURE}")
        if factor < _RESTATED_FROM:
            note = "The gate was fitted with other always rules. If these take many texts, the "
            return gate.model_copy(update={"promise": f"{gate.promise} {note}bound is raised."})

        def raised(error: float | None) -> float | None:
            return error and min(math.ceil(error * factor * 1000) / 1000, 1.0)

        promise = (
            f"At most {raised(bound):.1%} of the answers that the gate accepts are wrong, on text "
            f"like the dev data. It was fitted for {bound:.1%}, but {cause}. {_CURE}"
        )
        by_label = {
            label: own.model_copy(update={"promised_error": raised(own.promised_error)})
            for label, own in gate.by_label.items()
        }
        changes = {"promised_error": raised(gate.promised_error), "by_label": by_label}
        branch = gate.branch and gate.branch.model_copy(
            update={"promised_error": raised(gate.branch.promised_error)}
        )
        return gate.model_copy(update={"promise": promise, "branch": branch, **changes})

    def _growth(self, bound: float) -> tuple[float, str]:
        """By how much the error can have grown, and why."""
        fitted, total = self._fitted, self._taken + self._accepted
        share = self._taken / total if total >= _FEWEST_TEXTS else fitted.share
        taking = f"other always rules take {share:.0%} of the texts that it would accept"
        factor = (1 - fitted.share) / (1 - share) if share < 1 else math.inf
        if self._has_lost_some and fitted.error_without > bound * max(factor, 1):
            return fitted.error_without / bound, "an always rule that it was fitted with is gone"
        return factor, taking
