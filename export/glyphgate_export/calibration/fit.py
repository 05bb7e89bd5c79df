"""Fits the gate on dev readings, by the same code that the server judges with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Task
from glyphgate.gate.editable import quoted
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import CLOSED, Blend, Escalation, GateParameters, LabelGate
from glyphgate.gate.reading import Readings
from glyphgate.gate.scripts import Readability, usual_scripts
from glyphgate.text.marks import usual_marks
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration import familiarity
from glyphgate_export.calibration.advice import advise
from glyphgate_export.calibration.bound import (
    Judged,
    lowest_threshold,
    rows_needed,
)
from glyphgate_export.calibration.dev import DevReading, Verdicts
from glyphgate_export.calibration.folds import folds
from glyphgate_export.calibration.promise import (
    CONFIDENCE,
    Pledge,
    Targets,
    word_promise,
)
from glyphgate_export.calibration.regression import with_confidence


@dataclass
class Way:
    """The dev rows' answers in one way of serving."""

    verdicts: Verdicts
    escalated: NDArray[np.bool_]
    accepted: NDArray[np.bool_]


class GateFit:
    """`pipelines` holds the same rows as read by each way of serving, the default one first.

    The promise holds for every one of them, with the expert and without.
    """

    def __init__(
        self, pipelines: Mapping[str, Readings], truth: Choices, task: Task, lexicon: Lexicon
    ) -> None:
        self.task = task
        self.served = {
            name: DevReading(task, readings, lexicon.find(readings.focused), truth)
            for name, readings in pipelines.items()
        }
        self.default = default = next(iter(self.served.values()))
        found = default.found
        self._fitted = GateParameters(
            scripts=usual_scripts(default.readings.texts),
            marks=usual_marks(default.readings.texts.originals),
            least_familiarity=familiarity.least_familiarity(found.familiarity),
            familiarity_bar=familiarity.fit_bar(found.familiarity, found.lengths),
            lexicon=lexicon.digest,
        )
        least = self._fitted.familiarity_by_length().take(found.lengths, mode="clip")
        is_readable = Readability(self._fitted.scripts).readable(default.readings)
        self.eligible = is_readable & (found.familiarity >= least)
        """The rows that the gate could accept."""
        self.blend, self.without_expert = self.cross_blend(np.arange(len(truth)))
        """The latter has each pipeline's answers."""
        self.can_promise = True
        """False where a model labelled the rows, and no person."""
        self.escalation: Escalation | None = None
        self.with_expert: list[Verdicts] = []
        """The same with the expert, and filler in the rows that it did not read."""

    def cross_blend(self, rows: Indexes) -> tuple[Blend, list[Verdicts]]:
        """A blend fitted on these rows, and each pipeline's cross-fitted answers."""
        readings, task = list(self.served.values()), self.task
        finals = [one.readings.probabilities.copy() for one in readings]
        for fitted, scored in folds(rows):
            blend = self.default.fit_blend(fitted) if len(fitted) else Blend()
            for final, one in zip(finals, readings, strict=True):
                final[scored] = one.blended(blend, scored)
        blend = self.default.fit_blend(rows)
        if task.multi_label:
            right = task.right(task.choose(finals[0][rows]), self.default.truth[rows])
            blend = with_confidence(blend, task.top_probability(finals[0][rows]), right)
        pairs = zip(readings, finals, strict=True)
        return blend, [one.verdicts(final, blend, self.eligible) for one, final in pairs]

    def pledges(self, targets: Targets, open_without_promise: bool = False) -> dict[str, Pledge]:
        """For each label with a target, and under "" for the rest. All hold together."""
        labels = self.task.labels
        groups = {label: [labels.index(label)] for label in targets.by_label}
        rest = [at for at, label in enumerate(labels) if label not in groups]
        if rest := rest + [-1] * self.task.multi_label:
            groups[""] = rest
        confidence, pledges = 1 - (1 - CONFIDENCE) / len(groups), {}
        for label, members in groups.items():
            target = targets.by_label.get(label, targets.overall)
            judged = [first.among(members) for first in self.without_expert]
            threshold, promised = _bound(judged, target, confidence)
            others = " with any other label" * bool(targets.by_label)
            subject = f" as {quoted(label)}" if label else others
            needed = rows_needed(target, confidence)
            pledges[label] = Pledge(
                subject, target, promised, threshold, len(judged[0].wrong), needed
            )
        if self.escalation:
            ways = self.ways(pledges)
            for label, members in groups.items():
                pledges[label] = _with_expert(pledges[label], ways, members, confidence)
        for label, pledge in pledges.items():
            if not self.can_promise:
                pledge = replace(pledge, promised=None, threshold=CLOSED, expert_threshold=CLOSED)
                pledges[label] = pledge
            if open_without_promise and pledge.promised is None:
                usual = GateParameters().threshold
                pledges[label] = replace(pledge, threshold=usual, expert_threshold=usual)
        return pledges

    def ways(self, pledges: Mapping[str, Pledge], with_expert: bool = True) -> list[Way]:
        """The answers of each pipeline under these pledges."""
        own = [pledges.get(name) or pledges.get("") for name in [*self.task.labels, ""]]
        usual = np.array([one.threshold if one else CLOSED for one in own])
        expert = np.array([one.expert_threshold if one else CLOSED for one in own])
        ways = []
        for at, first in enumerate(self.without_expert):
            way = Way(first, np.zeros_like(first.wrong), first.confidence >= usual[first.top])
            if with_expert and self.escalation:
                second, is_low = self.with_expert[at], first.confidence < self.escalation.below
                going = self.eligible & is_low & ~way.accepted
                accepted = way.accepted | going & (second.confidence >= expert[second.top])
                way = Way(first.but(going, second), going, accepted)
            ways.append(way)
        return ways

    def accepted(self, pledges: Mapping[str, Pledge]) -> float:
        """The share of the dev rows, as the bundle serves them by default."""
        return float(self.ways(pledges)[0].accepted.mean())

    def share_at(self, target: float) -> float:
        """The share that this target would accept, or 0 if the rows do not support it."""
        pledges = self.pledges(Targets(target))
        return self.accepted(pledges) if pledges[""].keeps_target else 0.0

    def advice(self, targets: Targets) -> str:
        pledges = self.pledges(targets)
        verdicts = self.ways(pledges)[0].verdicts
        judged = Judged(verdicts.confidence[self.eligible], verdicts.wrong[self.eligible])
        rows, accepted = len(self.eligible), self.accepted(pledges)
        return advise(judged, rows, targets.strictest, accepted, self.share_at)

    def parameters(self, targets: Targets, open_without_promise: bool = False) -> GateParameters:
        pledges, readings = self.pledges(targets, open_without_promise), self.default.readings
        accepting = [
            one.promised
            for one in pledges.values()
            if min(one.threshold, one.expert_threshold) < CLOSED
        ]
        accepted = self.accepted(pledges)
        long_rows = sum(len(windows) > 1 for windows in readings.windows.values())
        general = pledges.get("") or min(pledges.values(), key=lambda one: one.threshold)
        escalation = self.escalation and self.escalation.model_copy(
            update={"threshold": general.expert_threshold}
        )
        fields = {
            "threshold": general.threshold,
            "promise": word_promise(list(pledges.values()), len(readings), accepted, long_rows),
            "target_error": targets.overall,
            "promised_error": None
            if None in accepting
            else max(filter(None, accepting), default=None),
            "by_label": {
                label: LabelGate(
                    threshold=one.threshold,
                    target_error=one.target,
                    promised_error=one.promised,
                    expert_threshold=one.expert_threshold if escalation else None,
                )
                for label, one in pledges.items()
                if label
            },
            "expected_doubtful": 1 - accepted,
            "blend": self.blend,
            "escalation": escalation,
        }
        return self._fitted.model_copy(update=fields)


def _bound(
    judged: Sequence[Judged], target: float, confidence: float, weaker: bool = True
) -> tuple[float, float | None]:
    """A threshold, and the error that it lets us promise."""
    bounded = lowest_threshold(judged, target, confidence, weaker)
    return (bounded.threshold, bounded.error) if bounded else (CLOSED, None)


def _with_expert(
    pledge: Pledge, ways: Sequence[Way], members: list[int], confidence: float
) -> Pledge:
    """Adds the threshold for the texts that the expert reads.

    The other threshold was fitted without it, so it keeps the promise whenever the expert is off
    or skipped. This one must keep it for all that the two accept together.
    """

    def judged(way: Way) -> Judged:
        verdicts = way.verdicts
        rows = np.isin(verdicts.top, members) & (way.accepted | way.escalated)
        scores = np.where(way.escalated, verdicts.confidence, CLOSED)
        return Judged(scores[rows], verdicts.wrong[rows], verdicts.confidence[rows])

    target, weaker = pledge.promised or pledge.target, pledge.promised is None
    threshold, promised = _bound(list(map(judged, ways)), target, confidence, weaker)
    if promised is None:
        return pledge
    return replace(pledge, promised=promised, expert_threshold=threshold)
