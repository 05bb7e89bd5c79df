"""Runs a draft bundle on the dev rows as a server would, and gives it its gate."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.task import Choices
from glyphgate.classifier import Classifier
from glyphgate.engine.engine import Device, Engine
from glyphgate.gate.gate import Decisions
from glyphgate.gate.parameters import RELIABILITIES, Expected, GateParameters, PassageBar
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.expert import hardest_parts
from glyphgate.pipeline.reader import parse_aggregation
from glyphgate.settings import Settings
from glyphgate_export.calibration.escalation import Choice, rows_to_consult, weigh_expert
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.passages import EVERY_PASSAGE, fit_bar
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.exporting.helpers import label_order
from glyphgate_export.exporting.model_files import FULL, Report, int8_ways, revised

# A pretrained model takes a second or two for each.
_DOCUMENTS, _PRETRAINED_DOCUMENTS = 400, 100


@dataclass(frozen=True)
class ExpertReport:
    choices: list[Choice]
    taken: Choice
    cost: float
    """The expert's time for a text, over the model's."""


class Gating:
    def __init__(self, bundle: Bundle, texts: list[str], truth: Choices, report: Report) -> None:
        self._bundle, self._texts, self._truth, self._report = bundle, texts, truth, report
        report(f"reading the {len(texts):,} dev rows with each served graph, to fit the gate")
        # The promise has to hold on CPU with early exit and without, and on CUDA's graph.
        self._ways = int8_ways(bundle) | {"fp16": ("fp16", FULL)}
        found = {name: _read(bundle, way[0], way[1], texts) for name, way in self._ways.items()}
        self._seconds = next(iter(found.values()))[1]
        pipelines = {name: readings for name, (readings, _) in found.items()}
        self.fit = GateFit(pipelines, truth, bundle.manifest.task, bundle.lexicon)

    @property
    def accuracies(self) -> dict[str, float]:
        return {name: one.model_accuracy for name, one in self.fit.served.items()}

    def weigh(self, expert: Bundle, targets: Targets) -> ExpertReport | None:
        """None if no dev row would go to it."""
        if not len(rows := rows_to_consult(self.fit)):
            return None
        self._report(f"reading the {len(rows):,} least sure of them with the expert")
        texts, order = (
            hardest_parts(self.fit.default.readings, rows),
            label_order(expert, self.fit.task),
        )
        # With our own encoder as the expert, early exit changes its answers too. A pretrained one
        # takes minutes, so its int8 answers stand for those of fp16, which is the finer graph.
        keys = {
            name: (
                "int8" if expert.manifest.pretrained else precision,
                settings.early_exit and len(expert.manifest.stages) > 1,
            )
            for name, (precision, settings) in self._ways.items()
        }
        found = {
            key: _read(expert, key[0], Settings(device="cpu", early_exit=key[1]), texts, "mean")
            for key in dict.fromkeys(keys.values())
        }
        opinions = {name: found[key][0].probabilities[:, order] for name, key in keys.items()}
        choices, taken = weigh_expert(self.fit, rows, opinions, targets)
        return ExpertReport(choices, taken, next(iter(found.values()))[1] / self._seconds)

    def parameters(self, targets: Targets, open_without_promise: bool) -> GateParameters:
        gate = self.fit.parameters(targets, open_without_promise)
        bundle = revised(
            self._bundle,
            gate=gate.model_copy(
                update={"passages": dict.fromkeys(self.fit.task.labels, EVERY_PASSAGE)}
            ),
        )
        with _opened(bundle, *next(iter(self._ways.values()))) as classifier:
            readings, opinion = self.fit.default.readings, self.fit.default.expert
            decisions = classifier.gate.decide(readings)
            is_right = self.fit.task.right(decisions.labels, self._truth)
            passages = self._passages(classifier, is_right & ~decisions.doubtful)
            changes: dict[str, object] = {
                "passages": passages,
                "expected": _expected(self.fit, decisions),
            }
            if gate.escalation and opinion is not None:
                rows = np.intersect1d(
                    classifier.gate.escalating(readings, decisions), rows_to_consult(self.fit)
                )
                classifier.gate.reconsider(readings, decisions, rows, opinion[rows])
                expected = {"expected": _expected(self.fit, decisions)}
                changes["escalation"] = gate.escalation.model_copy(update=expected)
        return gate.model_copy(update=changes)

    def _passages(self, classifier: Classifier, usable: NDArray[np.bool_]) -> dict[str, PassageBar]:
        """For the label of the default aggregation, or for both of two where that is quick."""
        manifest, task = self._bundle.manifest, self.fit.task
        own = parse_aggregation(manifest.windows.aggregation, task)
        is_quick = len(task.labels) == 2 and not (task.multi_label or manifest.pretrained)
        bars = {}
        for label in [0, 1] if is_quick else [] if own is None else [own]:
            name = task.labels[label]

            def strongest(texts: list[str], name: str = name) -> NDArray[np.float64]:
                self._report(f"reading {len(texts):,} texts composed of dev rows, for any:{name}")
                found = classifier.read(texts, f"any:{name}").checked().passages
                return np.array(
                    [found[row][0].weight if row in found else 0.0 for row in range(len(texts))]
                )

            harmless, harmful = (
                [self._texts[row] for row in (usable & side).nonzero()[0]]
                for side in (self._truth != label, self._truth == label)
            )
            documents = _PRETRAINED_DOCUMENTS if manifest.pretrained else _DOCUMENTS
            if bar := fit_bar(harmless, harmful, min(documents, len(harmful)), strongest):
                bars[name] = bar
        return bars


def _expected(fit: GateFit, decisions: Decisions) -> Expected:
    task, rows = fit.task, len(decisions.steps)
    counts, names = (
        Counter(task.top(decisions.labels, decisions.order).tolist()),
        dict(enumerate(task.labels)),
    )
    names |= {-1: ""} if task.multi_label else {}
    return Expected(
        doubtful=float(decisions.doubtful.mean()),
        accuracy=round(float(task.right(decisions.labels, fit.default.truth).mean()), 5),
        labels={name: round(counts[at] / rows, 5) for at, name in names.items()},
        reliabilities=tuple(
            round(float((decisions.reliability <= bound).mean()), 5) for bound in RELIABILITIES
        ),
    )


def _opened(bundle: Bundle, precision: str, settings: Settings) -> Classifier:
    """Without rules or an expert."""
    engine = Engine(Device("cpu", "export"), settings)
    runner = engine.attach(OnnxBackend.open(bundle, "cpu", settings, precision))
    return Classifier(
        bundle, engine, settings.model_copy(update={"expert": False}), runner, RuleSet()
    )


def _read(
    bundle: Bundle, precision: str, settings: Settings, texts: Sequence[str], aggregation: str = ""
) -> tuple[Readings, float]:
    """With them come the seconds for each text."""
    with _opened(bundle, precision, settings) as classifier:
        began = time.perf_counter()
        readings = classifier.read(texts, aggregation).checked()
        return readings, (time.perf_counter() - began) / len(texts)
