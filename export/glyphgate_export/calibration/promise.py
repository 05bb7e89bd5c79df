"""The targets that a user sets, the promise that the dev rows support, and its words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from glyphgate.errors import SettingsError
from glyphgate.gate.editable import label_problem
from glyphgate.gate.parameters import CLOSED, DEFAULT_TARGET_ERROR, GateParameters
from glyphgate.text.display import excerpt

CONFIDENCE = 0.95
DEFAULT_TOP_K = 3


@dataclass(frozen=True)
class Targets:
    """The shares of accepted answers that may be wrong."""

    overall: float = DEFAULT_TARGET_ERROR
    """For the labels that have none of their own."""
    by_label: Mapping[str, float] = field(default_factory=dict)
    top_k: int = DEFAULT_TOP_K
    """How many of the best labels the promise for the ranking is about."""

    @classmethod
    def of(cls, gate: GateParameters) -> "Targets":
        own = {label: one.target_error for label, one in gate.by_label.items()}
        return cls(gate.target_error, own, gate.ranking.k if gate.ranking else DEFAULT_TOP_K)

    @classmethod
    def parse(cls, flags: Sequence[str]) -> "Targets":
        """Each is SHARE or LABEL=SHARE."""
        shares = {}
        for flag in flags:
            label, _, number = flag.rpartition("=")
            try:
                shares[label] = float(number)
            except ValueError:
                shares[label] = math.nan
            if not 0 < shares[label] < 1:
                raise SettingsError(
                    f"--target-error {excerpt(flag)}: give a share between 0 and 1, such as 0.03 "
                    "for 3%, or LABEL=0.03 for one label"
                )
        return cls(shares.pop("", DEFAULT_TARGET_ERROR), shares)

    def overridden(self, flags: Sequence[str]) -> "Targets":
        given, sets_overall = self.parse(flags), not all(one.rpartition("=")[0] for one in flags)
        overall = given.overall if sets_overall else self.overall
        return Targets(overall, {**self.by_label, **given.by_label}, self.top_k)

    @property
    def strictest(self) -> float:
        return min([self.overall, *self.by_label.values()])

    def with_top_k(self, top_k: int | None) -> "Targets":
        return replace(self, top_k=top_k or self.top_k)

    def check(self, labels: Sequence[str]) -> None:
        if self.top_k != DEFAULT_TOP_K and self.top_k >= len(labels):
            raise SettingsError(f"--top-k: give fewer than the model's {len(labels)} labels")
        for label in self.by_label:
            if label not in labels:
                raise SettingsError(f"--target-error: {label_problem(label, labels)}")


@dataclass(frozen=True)
class Pledge:
    """What the dev rows support for one group of answers."""

    subject: str
    """Such as ` as "spam"`; empty for all answers."""
    target: float
    promised: float | None
    threshold: float
    rows: int
    rows_needed: int
    expert_threshold: float = CLOSED
    """For the texts that the expert reads."""
    exit: float = CLOSED
    """The confidence from which the lexicon agrees with the model."""

    @property
    def keeps_target(self) -> bool:
        return self.promised is not None and self.promised <= self.target


def rounded_up(error: float) -> float:
    """To a tenth of a percent, so that the words never promise more than the bound."""
    return math.ceil(error * 1000) / 1000


def word_promise(pledges: Sequence[Pledge], rows: int, accepted: float, long_rows: int) -> str:
    """`accepted` is a share of the dev rows."""
    sentences, missed = [], [one for one in pledges if not one.keeps_target]
    for one in missed:
        goal = "any promise near " * (one.promised is None) + f"the target of {percent(one.target)}"
        scope = f" for answers accepted{one.subject}" if one.subject else ""
        sentences.append(f"The dev data ({rows:,} rows) does not support {goal}{scope}.")
        if one.rows < 2 * one.rows_needed:
            sentences.append(
                f"A promise of {percent(one.target)} is in reach from about "
                f"{2 * one.rows_needed:,} {'such answers' if scope else 'rows'} with no error."
            )
    if missed:
        sentences.append("Add dev rows, train a better model, or raise --target-error.")
    for one in pledges:
        if one.promised is None:
            which = f"Every answer{one.subject}"
            sentences.append(
                f"{which} goes to review."
                if one.threshold > 1
                else f"The gate still accepts answers{one.subject}, with no promise."
            )
    bounds = [
        f"at most {percent(one.promised)} of the answers that the gate accepts{one.subject}"
        for one in pledges
        if one.promised is not None
    ]
    if bounds:
        sentences += [
            f"With {CONFIDENCE:.0%} confidence, {' and '.join(bounds)} are wrong, on text like the "
            "dev data.",
            f"It accepts {accepted:.0%} of the {rows:,} dev rows.",
            f"Long texts (over one window) were among them: {long_rows:,}."
            if long_rows
            else "No long text (over one window) was among them, so the promise does not cover "
            "those.",
        ]
    return " ".join(sentences)


def percent(share: float) -> str:
    return f"{share * 100:g}%"
