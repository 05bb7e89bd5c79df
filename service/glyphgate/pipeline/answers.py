"""A batch's answers as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Ranked, Task
from glyphgate.gate.branches import NO_BRANCH
from glyphgate.gate.decisions import (
    CORRECTION,
    NO_REVIEW,
    TIGHTENED,
    Decisions,
    Verdicts,
)
from glyphgate.prediction import Evidence
from glyphgate.review import receipt

_NONE: Mapping[int, str] = {}


@dataclass(frozen=True, eq=False)
class ModelIdentity:
    """What every answer of one loaded model has in common."""

    name: str
    version: str
    rules_version: str
    task: Task
    audit_share: float = 0.0

    def names(self, ranked: Ranked) -> tuple[str, ...]:
        return tuple(self.task.labels[label] for label in ranked)

    def top(self, ranked: Ranked) -> str:
        return self.task.labels[ranked[0]] if ranked else ""

    def receipt_head(self, ranked: Ranked, audit: bool, branch: str = "") -> str:
        return receipt.head(self.name, self.version, self.names(ranked), audit, branch)


class Answers:
    """Of one rung. Only the rows of `decisions.leaving` hold an answer, and the rest filler."""

    __slots__ = (
        "audit",
        "audited_branches",
        "cached",
        "decisions",
        "labels",
        "model",
        "model_labels",
        "readings",
        "sampled",
        "serials",
    )

    def __init__(self, model: ModelIdentity, decisions: Decisions) -> None:
        task, readings = model.task, decisions.readings
        self.model, self.readings, self.decisions = model, readings, decisions
        self.cached: NDArray[np.bool_] | None = None
        """For each row, whether it needed no run of the model; None if every row did."""
        self.serials = receipt.serials(len(readings))
        # Serials are random, so comparing them as text draws a share.
        limit = f"{round(model.audit_share * 16**8):08x}" if model.audit_share < 1 else "g"
        self.sampled = (
            self.serials < limit.encode() if model.audit_share else np.zeros(len(readings), bool)
        )
        """A uniform sample of all rows. Those that the bundle or a rule settles are audits."""
        self.labels = task.ranked(decisions.labels, decisions.order)
        self.model_labels = task.ranked(decisions.model_labels, decisions.probabilities)
        self.audit = self.sampled
        self.audited_branches: Mapping[int, str] = _NONE
        """The bundle's branch in each row that is drawn for it, even if audits hold it back."""
        if model.audit_share:
            is_settled = (decisions.reasons == NO_REVIEW) & (decisions.steps != CORRECTION)
            self.audit = self.sampled & (is_settled | (decisions.reasons == TIGHTENED))
            if found := decisions.branches:
                drawn = self.sampled & (found.positions != NO_BRANCH) & decisions.needs_review
                self.audit, self.audited_branches = self.audit | drawn, found.named(drawn)

    def receipt(self, row: int) -> str:
        branch = self.audited_branches.get(row, "")
        head = self.model.receipt_head(self.labels[row], bool(self.audit[row]), branch)
        return head + str(self.serials[row].decode())

    def evidence(self, row: int) -> Sequence[Evidence]:
        if rule := self.decisions.rules.get(row):
            return rule[1]
        passage = self.readings.passages.get(row, ())[:1]
        text, labels = self.readings.texts.originals[row], self.model.task.labels
        return [*passage, *self.decisions.phrases.of_row(row, text, labels)] or ()

    def quotes(self, row: int) -> Sequence[str]:
        """The texts of `evidence`, for a fraction of its cost."""
        phrases = self.decisions.phrases
        if row in phrases.rows and row not in self.readings.passages:
            return phrases.quotes(row, self.readings.texts.originals[row])
        return [span.text for span in self.evidence(row)]


def verdicts_of(rungs: Sequence[Answers]) -> Verdicts:
    return Verdicts.of([(answers.decisions, answers.decisions.leaving) for answers in rungs])
