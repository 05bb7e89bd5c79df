"""Fits the gate on dev readings, by the same code that the server judges with."""

from collections.abc import Mapping

import numpy as np

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.gate.editable import quoted
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import (
    CLOSED,
    Blend,
    Coefficients,
    Escalation,
    GateParameters,
    LabelGate,
)
from glyphgate.gate.reading import Readings
from glyphgate.gate.reliability import reliability
from glyphgate.gate.scripts import Readability, usual_scripts
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.bound import candidate_thresholds, lowest_threshold, rows_needed
from glyphgate_export.calibration.dev import DevReading, Verdicts
from glyphgate_export.calibration.folds import folds
from glyphgate_export.calibration.promise import (
    CONFIDENCE,
    Pledge,
    Targets,
    rounded_up,
    word_promise,
)
from glyphgate_export.calibration.regression import fit_coefficients, with_confidence

# A weaker bound than this says nothing that a user could act on.
_WEAKEST_PROMISE = 0.3
# The share of dev rows that may count as unfamiliar, or more if none of their pairs is known.
_UNFAMILIAR_SHARE, _MOST_UNFAMILIAR = 0.02, 0.05


class GateFit:
    """`pipelines` holds the same rows as read by each way of serving, the default one first.

    The promise holds for every one of them, with the expert and without.
    """

    def __init__(
        self, pipelines: Mapping[str, Readings], truth: Choices, task: Task, lexicon: Lexicon
    ) -> None:
        self.task, self._lexicon = task, lexicon
        self.served = {
            name: DevReading(task, readings, lexicon.find(readings.focused), truth)
            for name, readings in pipelines.items()
        }
        self.default = default = next(iter(self.served.values()))
        self._scripts = usual_scripts(default.readings.texts)
        self._least_familiarity = _least_familiarity(default.found.familiarity)
        is_readable = Readability(self._scripts).readable(default.readings)
        self.eligible = (
            is_readable & (default.found.familiarity >= self._least_familiarity)
        ).nonzero()[0]
        """The rows that the gate could accept."""
        for fitted, scored in folds(self.eligible):
            coefficients = self._coefficients(fitted)
            for one in self.served.values():
                one.first.reliability[scored] = reliability(one.signals_of(scored), coefficients)
        self.blend, [self.fallback, *_] = self.cross_blend(np.arange(len(truth)), with_expert=False)
        """`fallback` has the probabilities that the model and the lexicon give together."""
        self.escalation: Escalation | None = None
        self.escalated: list[Verdicts] = []
        """For each pipeline, its answers with the expert's where that reads a row."""

    def cross_blend(self, rows: Indexes, with_expert: bool) -> tuple[Blend, list[Scores]]:
        """A blend fitted on these rows, and each pipeline's cross-fitted probabilities."""
        found = [one.readings.probabilities.copy() for one in self.served.values()]
        for fitted, scored in folds(rows):
            blend = self.default.fit_blend(fitted, with_expert)
            for probabilities, one in zip(found, self.served.values(), strict=True):
                probabilities[scored] = one.blended(blend, scored)
        # A blend answers only where the model is in doubt.
        trust = self.default.first.reliability
        unsure = rows[trust[rows] <= np.median(trust)]
        right = ~self.default.verdicts(found[0]).wrong[unsure]
        blend = with_confidence(
            self.default.fit_blend(rows, with_expert),
            self.task.top_probability(found[0][unsure]),
            right,
        )
        return blend, found

    def pledges(self, targets: Targets, open_without_promise: bool = False) -> dict[str, Pledge]:
        """For each label with a target, and under "" for the rest. All hold together."""
        labels = self.task.labels
        groups = {label: [labels.index(label)] for label in targets.by_label}
        rest = [at for at, label in enumerate(labels) if label not in groups]
        if rest := rest + [-1] * self.task.multi_label:
            groups[""] = rest
        confidence = 1 - (1 - CONFIDENCE) / len(groups)
        # No threshold is under the escalation's, so which texts go does not depend on it.
        lowest = self.escalation.below if self.escalation else 0.0
        ways, pledges = [*(one.first for one in self.served.values()), *self.escalated], {}
        for label, members in groups.items():
            target, judged = (
                targets.by_label.get(label, targets.overall),
                [way.among(members) for way in ways],
            )
            candidates = candidate_thresholds(judged[0].reliability, confidence, lowest)
            bounded = lowest_threshold(candidates, judged, target, confidence)
            threshold, promised = (
                GateParameters().threshold if open_without_promise else CLOSED,
                None,
            )
            if bounded and bounded.error <= max(target, _WEAKEST_PROMISE):
                threshold = bounded.threshold
                promised = target if bounded.error <= target else rounded_up(bounded.error)
            subject = (
                f" as {quoted(label)}"
                if label
                else " with any other label" * bool(targets.by_label)
            )
            needed = rows_needed(target, confidence)
            pledges[label] = Pledge(
                subject, target, promised, threshold, len(judged[0].wrong), needed
            )
        return pledges

    def accepted(self, pledges: Mapping[str, Pledge], verdicts: Verdicts | None = None) -> float:
        """The share of the dev rows; by default, as the bundle serves them."""
        verdicts = verdicts or (self.escalated[0] if self.escalated else self.default.first)
        names = [*self.task.labels, ""]
        own = [pledges.get(name) or pledges.get("") for name in names]
        thresholds = np.array([one.threshold if one else CLOSED for one in own])
        return float((verdicts.reliability >= thresholds[verdicts.top]).mean())

    def parameters(self, targets: Targets, open_without_promise: bool = False) -> GateParameters:
        pledges, readings = self.pledges(targets, open_without_promise), self.default.readings
        accepting = [one.promised for one in pledges.values() if one.threshold < CLOSED]
        accepted = self.accepted(pledges)
        long_rows = sum(len(windows) > 1 for windows in readings.windows.values())
        return GateParameters(
            threshold=pledges[""].threshold
            if "" in pledges
            else min(one.threshold for one in pledges.values()),
            promise=word_promise(list(pledges.values()), len(readings), accepted, long_rows),
            target_error=targets.overall,
            promised_error=None
            if None in accepting
            else max(filter(None, accepting), default=None),
            by_label={
                label: LabelGate(
                    threshold=one.threshold, target_error=one.target, promised_error=one.promised
                )
                for label, one in pledges.items()
                if label
            },
            expected_doubtful=1 - accepted,
            scripts=self._scripts,
            least_familiarity=self._least_familiarity,
            coefficients=self._coefficients(self.eligible),
            blend=self.blend,
            escalation=self.escalation,
            lexicon=self._lexicon.digest,
        )

    def _coefficients(self, rows: Indexes) -> Coefficients:
        return fit_coefficients(self.default.signals_of(rows), ~self.default.first.wrong[rows])


def _least_familiarity(familiarity: Scores) -> float:
    """It is set without a look at the labels, so it costs the promise nothing."""
    least = float(np.sort(familiarity)[int(_UNFAMILIAR_SHARE * len(familiarity))])
    if not least and (familiarity == 0).mean() <= _MOST_UNFAMILIAR:
        return 1e-6
    return least
