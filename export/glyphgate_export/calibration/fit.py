"""Fits the gate on the dev rows. Every answer that it counts comes from `Gate.decide`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Task
from glyphgate.gate.decisions import ALWAYS_RULE, Verdicts
from glyphgate.gate.editable import quoted
from glyphgate.gate.parameters import (
    CLOSED,
    Escalation,
    FittedRules,
    GateParameters,
    LabelPromise,
    Rung,
    RungName,
)
from glyphgate.gate.reading import Flags
from glyphgate.gate.restating import describe_rules
from glyphgate.gate.scorers import EXPERT_RUNG, LEXICON_RUNG, MODEL_RUNG
from glyphgate_export.calibration.advice import advise
from glyphgate_export.calibration.agreement import lexicon_exit
from glyphgate_export.calibration.bound import Judged, error_bound, lowest_threshold, rows_needed
from glyphgate_export.calibration.dev import NEVER, Scored
from glyphgate_export.calibration.expected import expected_of
from glyphgate_export.calibration.promise import CONFIDENCE, Pledge, Targets, word_promise
from glyphgate_export.calibration.scoring import Scoring, Way

Pledges = Mapping[str, Pledge]
"""For each label with a target, and under "" for the rest. All hold together."""


@dataclass(frozen=True)
class Floors:
    """The lowest threshold that each rung may get. With `CLOSED`, no text leaves at the lexicon."""

    lexicon: float = 0.0
    model: float = 0.0
    expert: float = 0.0


@dataclass
class Outcome:
    """The dev rows' cross-fitted answers in one way of serving, under some thresholds."""

    answers: Scored
    escalated: Flags
    accepted: Flags


class GateFit:
    """The promise holds in every way of serving, with the expert and without.

    The labels are spent on one threshold for the model and one for the expert. The lexicon has
    the model's, or the confidence from which it agrees with the model if that is higher.
    """

    def __init__(self, scoring: Scoring, floors: Floors | None = None) -> None:
        self.scoring, self.floors = scoring, floors or Floors()
        self.task: Task = scoring.task
        self.truth: Choices = scoring.truth
        self.can_promise = True
        """False where a model labelled the rows, and no person."""
        self.escalation: Escalation | None = None
        """Set once the expert has read the rows, if it is to be used."""

    def pledges(self, targets: Targets, open_without_promise: bool = False) -> dict[str, Pledge]:
        labels = self.task.labels
        groups = {label: [labels.index(label)] for label in targets.by_label}
        rest = [at for at, label in enumerate(labels) if label not in groups]
        if rest := rest + [-1] * self.task.multi_label:
            groups[""] = rest
        confidence, pledges = 1 - (1 - CONFIDENCE) / len(groups), {}
        exit = lexicon_exit(self.task, self.scoring.lowest_pairs, targets.strictest)
        exit = max(exit, self.floors.lexicon)
        for label, members in groups.items():
            target = targets.by_label.get(label, targets.overall)
            judged = [self._judged(way, members, exit) for way in self.scoring.ways]
            threshold, promised = self.bound(judged, target, confidence, self.floors.model)
            others = " with any other label" * bool(targets.by_label)
            subject = f" as {quoted(label)}" if label else others
            rows, needed = len(judged[0].wrong), rows_needed(target, confidence)
            pledges[label] = Pledge(subject, target, promised, threshold, rows, needed, exit=exit)
        if self.escalation:
            pledges = self._with_expert(pledges, groups, confidence)
        for label, pledge in pledges.items():
            if not self.can_promise:
                pledge = replace(pledge, promised=None, threshold=CLOSED, expert_threshold=CLOSED)
                pledges[label] = pledge
            if open_without_promise and pledge.promised is None:
                usual = max(Rung().threshold, self.floors.model)
                pledges[label] = replace(pledge, threshold=usual, expert_threshold=usual)
        return pledges

    def outcomes(self, pledges: Pledges, with_expert: bool = True) -> list[Outcome]:
        """One for each way of serving, the default first."""
        lexicon, model, expert = self._table(pledges)
        outcomes = []
        for way in self.scoring.ways:
            answers = way.model
            accepted = answers.score >= model[answers.top]
            going = np.zeros_like(accepted)
            if with_expert and (wanted := self.escalation) and way.expert:
                going = way.may_escalate & ~accepted & self.scoring.consulted
                going &= (wanted.above <= answers.confidence) & (answers.confidence < wanted.below)
                answers = answers.but(going, way.expert)
                accepted = accepted | going & (answers.score >= expert[answers.top])
            if low := way.lexicon:
                left = low.may_leave & (low.confidence >= lexicon[low.top])
                left &= (low.score == NEVER) | (low.score >= lexicon[low.top])
                answers, going = answers.but(left, low), going & ~left
                accepted = np.where(left, low.score > NEVER, accepted)
            outcomes.append(Outcome(answers, going, accepted))
        return outcomes

    def wrong(self, answers: Scored) -> Flags:
        return ~self.task.right(answers.labels, self.truth)

    def accepted(self, pledges: Pledges) -> float:
        """The share of the dev rows, as the bundle serves them by default."""
        return float(self.outcomes(pledges)[0].accepted.mean())

    def share_at(self, target: float) -> float:
        """The share that this target would accept, or 0 if the rows do not support it."""
        pledges = self.pledges(Targets(target))
        return self.accepted(pledges) if pledges[""].keeps_target else 0.0

    def judged(self, pledges: Pledges) -> Judged:
        """The answers that a threshold could accept, as the bundle serves them by default."""
        answers = self.outcomes(pledges)[0].answers
        eligible = answers.score > NEVER
        return Judged(answers.score[eligible], self.wrong(answers)[eligible])

    def advice(self, targets: Targets) -> str:
        pledges = self.pledges(targets)
        rows, accepted = len(self.truth), self.accepted(pledges)
        return advise(self.judged(pledges), rows, targets.strictest, accepted, self.share_at)

    def parameters(self, targets: Targets, open_without_promise: bool = False) -> GateParameters:
        """Its figures are those of the finished gate on the dev rows."""
        pledges, scoring = self.pledges(targets, open_without_promise), self.scoring
        gate, rungs = self.thresholds(pledges), {}
        for name, top in ("model", MODEL_RUNG), ("expert", EXPERT_RUNG):
            if rung := gate.rungs.get(name):  # type: ignore[call-overload]
                expected = expected_of(self.task, self.verdicts(gate, top), self.truth)
                rungs[name] = rung.model_copy(update={"expected": expected})
        bounds = [
            one.promised
            for one in pledges.values()
            if min(one.threshold, one.expert_threshold) < CLOSED
        ]
        accepted, windows = sum(expected.settled.values()), scoring.default.windows.values()
        long_rows = sum(len(own) > 1 for own in windows)
        fields = {
            "rungs": gate.rungs | rungs,
            "promise": word_promise(list(pledges.values()), len(self.truth), accepted, long_rows),
            "rules": self._fitted_rules(gate),
            "target_error": targets.overall,
            "promised_error": None if None in bounds else max(filter(None, bounds), default=None),
            "by_label": {
                label: LabelPromise(target_error=one.target, promised_error=one.promised)
                for label, one in pledges.items()
                if label
            },
        }
        return gate.model_copy(update=fields)

    def verdicts(self, gate: GateParameters, top: int = EXPERT_RUNG) -> Verdicts:
        """What a server with this gate answers to the dev rows by default."""
        served = self.scoring.gate(gate)
        return served.climb(self.scoring.default, served.lowest, min(top, served.highest))

    def thresholds(self, pledges: Pledges) -> GateParameters:
        """A gate that decides as these pledges say, but states no promise."""
        labels, rungs = self.task.labels, dict[RungName, Rung]()
        table, blends = self._table(pledges), self.scoring.blends
        wanted: dict[RungName, int] = {"model": MODEL_RUNG}
        low = self.scoring.ways[0].lexicon
        if low and (low.score >= table[LEXICON_RUNG, low.top]).any():
            wanted = {"lexicon": LEXICON_RUNG, **wanted}
        if self.escalation:
            wanted["expert"] = EXPERT_RUNG
        for name, rung in wanted.items():
            own = {label: table[rung, labels.index(label)] for label in pledges if label}
            usual = table[rung, -1] if "" in pledges else min(own.values())
            rungs[name] = Rung(blend=blends[rung], threshold=usual, by_label=own)
        changes = {"rungs": rungs, "escalation": self.escalation or Escalation()}
        return self.scoring.unfitted.model_copy(update=changes)

    def _fitted_rules(self, gate: GateParameters) -> FittedRules:
        if not (rules := describe_rules(self.scoring.rules)).ids:
            return rules
        served, bare = self.verdicts(gate), self.scoring.gate(gate, with_rules=False)
        taken = np.count_nonzero(served.steps == ALWAYS_RULE)
        without = bare.climb(self.scoring.default, bare.lowest, MODEL_RUNG)
        wrong = ~self.task.right(without.labels, self.truth)[without.accepted]
        figures = {
            "share": taken / max(taken + served.accepted.sum(), 1),
            "error_without": error_bound(wrong.sum(), len(wrong)) if len(wrong) else 0,
        }
        return rules.model_copy(update={name: float(one) for name, one in figures.items()})

    def _table(self, pledges: Pledges) -> NDArray[np.float64]:
        """By rung and label, and last for an answer with no label."""
        own = [pledges.get(name) or pledges.get("") for name in [*self.task.labels, ""]]
        columns = [
            (max(one.exit, one.threshold), one.threshold, one.expert_threshold)
            if one
            else (CLOSED,) * 3
            for one in own
        ]
        return np.array(columns).T

    def _judged(self, way: Way, members: list[int], exit: float) -> Judged:
        """A threshold accepts a row if either of the two lower rungs reaches it.

        The row counts as wrong if it is so at any rung where some threshold accepts it.
        """
        scores = np.where(np.isin(way.model.top, members), way.model.score, NEVER)
        wrong = self.wrong(way.model)
        if low := way.lexicon:
            leaves = (low.score >= exit) & np.isin(low.top, members)
            first = np.where(leaves, low.score, NEVER)
            wrong = leaves & self.wrong(low) | (scores > first) & wrong
            sure = np.where(scores > NEVER, scores, first)
            scores = np.maximum(scores, first)
            rows = scores >= self.floors.model
            return Judged(scores[rows], wrong[rows], sure[rows])
        rows = scores >= self.floors.model
        return Judged(scores[rows], wrong[rows])

    def bound(
        self,
        judged: Sequence[Judged],
        target: float,
        confidence: float,
        floor: float,
        weaker: bool = True,
    ) -> tuple[float, float | None]:
        """A threshold, and the error that it lets us promise.

        Each way of serving is tested alone, and the strictest threshold serves them all. In one
        sequence, the tests that suit one way's rows would end it early for another's.
        """
        found = [lowest_threshold([one], target, confidence, weaker) for one in judged]
        if len(bounds := [one for one in found if one]) < len(found):
            return CLOSED, None
        return max(floor, *(one.threshold for one in bounds)), max(one.error for one in bounds)

    def _with_expert(
        self, pledges: Pledges, groups: Mapping[str, list[int]], confidence: float
    ) -> dict[str, Pledge]:
        """Adds the threshold for the texts that the expert reads.

        The model's was fitted without it, so it keeps the promise whenever the expert is off or
        skipped. Where the model alone misses a target that the expert keeps, the expert reads all.
        """

        def fitted(first: Pledges) -> dict[str, Pledge]:
            outcomes, both = self.outcomes(first), dict(first)
            for label, own in first.items():
                judged = [self._judged_with_expert(one, groups[label]) for one in outcomes]
                level, weaker = own.promised or own.target, own.promised is None
                threshold, promised = self.bound(
                    judged, level, confidence, self.floors.expert, weaker
                )
                if promised is not None:
                    both[label] = replace(own, promised=promised, expert_threshold=threshold)
            return both

        missed = [label for label, own in pledges.items() if own.promised and not own.keeps_target]
        if missed and self.escalation == Escalation():
            closed = {
                label: replace(pledges[label], promised=None, threshold=CLOSED) for label in missed
            }
            stricter = fitted({**pledges, **closed})
            if all(stricter[label].keeps_target for label in missed):
                return stricter
        return fitted(pledges)

    def _judged_with_expert(self, outcome: Outcome, members: list[int]) -> Judged:
        """All that the rungs accept together. The lower ones' answers pass any threshold."""
        answers = outcome.answers
        may_pass = outcome.escalated & (answers.score >= self.floors.expert)
        rows = np.isin(answers.top, members) & (outcome.accepted | may_pass)
        scores = np.where(outcome.escalated, answers.score, CLOSED)
        return Judged(scores[rows], self.wrong(answers)[rows], answers.confidence[rows])
