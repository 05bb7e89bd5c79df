"""Reads the dev rows with a draft bundle as a server would, and gives it its gate."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.task import Choices
from glyphgate.classifier import Classifier
from glyphgate.engine.engine import Device, Engine
from glyphgate.gate.parameters import GateParameters, PassageBar, Rung
from glyphgate.gate.reading import Opinion, Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import MODEL_RUNG
from glyphgate.gate.scripts import MIXED_LATIN
from glyphgate.gate.views import views_of
from glyphgate.pipeline.expert import hardest_parts
from glyphgate.pipeline.model import load_rules
from glyphgate.pipeline.reader import parse_aggregation
from glyphgate.settings import Settings
from glyphgate_export.calibration.escalation import Choice, rows_to_consult, weigh_expert
from glyphgate_export.calibration.familiarity import UNFAMILIAR_SHARE
from glyphgate_export.calibration.fit import Floors, GateFit
from glyphgate_export.calibration.opinions import Opinions, opinion_of, unfitted_gate
from glyphgate_export.calibration.passages import EVERY_PASSAGE, fit_bar, usual_passage
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.calibration.scoring import Scoring
from glyphgate_export.exporting.helpers import label_order
from glyphgate_export.exporting.model_files import FULL, Report, int8_ways, revised

# A pretrained model takes a second or two for each document, and a fiftieth of that for a text.
_DOCUMENTS, _PRETRAINED_DOCUMENTS = 400, 100
_UNLABELLED, _PRETRAINED_UNLABELLED = 20_000, 1000


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    accept_without_promise: bool = False
    unlabelled: Sequence[str] = ()
    """Texts that no rung learnt from. With the dev rows, they show where a text may leave early."""
    unlabelled_opinions: Opinions = field(default_factory=Opinions)
    out_of_fold: Opinions | None = None
    """For dev rows that the rungs learnt from: what each says of a row that it left out."""
    expert_share: float | None = None
    """The most of the texts that the expert may read."""
    floors: Floors = field(default_factory=Floors)
    unfamiliar_share: float = UNFAMILIAR_SHARE
    mixes_latin: bool = False
    """A pretrained model reads English words among the Chinese, so those are no reason to veto."""


@dataclass(frozen=True)
class ExpertReport:
    choices: list[Choice]
    taken: Choice
    cost: float | None
    """The expert's time for a text over the model's, if both have run."""


class Gating:
    def __init__(
        self,
        bundle: Bundle,
        texts: list[str],
        truth: Choices,
        targets: Targets,
        options: GateOptions,
        report: Report,
    ) -> None:
        self._texts, self._truth, self._options, self._report = texts, truth, options, report
        self._targets = targets
        gate = unfitted_gate(texts, bundle.tokenizer.normalization)
        if options.mixes_latin:
            gate = gate.model_copy(update={"scripts": (*gate.scripts, MIXED_LATIN)})
        self._bundle = revised(bundle, gate=gate)
        self._task, self._known = bundle.manifest.task, options.out_of_fold or Opinions()
        self._any_label = parse_aggregation(bundle.manifest.windows.aggregation, self._task)
        # The promise has to hold on a CPU with early exit and without, and on CUDA's graph.
        self._ways = int8_ways(bundle) | {"fp16": ("fp16", FULL)}
        self._seconds: float | None = None
        if self._known.model is None:
            report(f"reading the {len(texts):,} dev rows with each served graph, to fit the gate")
        self.fit = self._fit()

    @property
    def accuracies(self) -> dict[str, float]:
        """Of the model alone, in each way of serving."""
        names = list(self._ways) if self._known.model is None else ["cross-validated"]
        return {
            name: float(self._task.right(self.model_labels(at), self._truth).mean())
            for at, name in enumerate(names)
        }

    def model_labels(self, way: int = 0) -> Choices:
        readings = self.fit.scoring.ways[way].readings
        assert readings.model
        return np.asarray(readings.model.labels[readings.sent_rows])

    def fit_passages(self) -> None:
        """A long dev row may be judged by its passages, so it is then read again."""
        blend = self.fit.scoring.blends[MODEL_RUNG]
        rungs = {"model": Rung(blend=blend)}
        gate = self._bundle.manifest.gate.model_copy(update={"rungs": rungs})
        bars = self._passage_bars(gate)
        self._bundle = revised(self._bundle, gate=gate.model_copy(update={"passages": bars}))
        scoring = self.fit.scoring
        if self._any_label is not None and scoring.default.windows:
            can_promise, self.fit = self.fit.can_promise, self._fit()
            self.fit.can_promise, self.fit.scoring.blends[MODEL_RUNG] = can_promise, blend
        else:
            scoring.unfitted = scoring.unfitted.model_copy(update={"passages": bars})

    def add_unlabelled(self) -> None:
        texts, known = self._options.unlabelled, self._options.unlabelled_opinions
        if known.model is None:
            texts = texts[: _PRETRAINED_UNLABELLED if self._is_pretrained else _UNLABELLED]
        if texts:
            self._report(f"comparing the lexicon with the model on {len(texts):,} unlabelled texts")
            [readings] = self._read(texts, replace(known, expert=None), list(self._ways)[:1])
            self.fit.scoring.add_unlabelled(readings)

    def weigh(self, expert: Bundle) -> ExpertReport | None:
        """None if no dev row would go to it."""
        scoring, targets = self.fit.scoring, self._targets
        if not (consulted := rows_to_consult(self.fit, targets)).any():
            return None
        if known := scoring.default.expert:
            opinions, seconds = [known] * len(scoring.ways), None
            # With too few doubts to fit a blend on, the rows that cost nothing help.
            consulted = np.any([way.may_escalate for way in scoring.ways], axis=0)
        else:
            self._report(f"reading the {consulted.sum():,} doubtful rows with the expert")
            opinions, seconds = self._ask(expert, consulted[scoring.default.owners])
        scoring.add_expert(consulted, opinions)
        choices, taken = weigh_expert(self.fit, targets, self._options.expert_share)
        return ExpertReport(choices, taken, seconds and self._seconds and seconds / self._seconds)

    @property
    def _is_pretrained(self) -> bool:
        return self._bundle.manifest.pretrained is not None

    def _fit(self) -> GateFit:
        bundle, options = self._bundle, self._options
        served = self._read(self._texts, self._known, list(self._ways))
        if (
            "int8" in self._ways
        ):  # with no early exit, one graph serves behind the lexicon and alone
            served.append(served[0])
        scoring = Scoring(
            self._task,
            served,
            self._truth,
            bundle.manifest.gate,
            bundle.lexicon,
            load_rules(bundle, Settings()),
            bundle.tokenizer.specials.room(bundle.manifest.windows.length),
            options.unfamiliar_share,
        )
        return GateFit(scoring, options.floors)

    def _read(self, texts: Sequence[str], known: Opinions, ways: list[str]) -> list[Readings]:
        bundle, gate = self._bundle, self._bundle.manifest.gate
        normalization = bundle.tokenizer.normalization
        views = views_of(texts, normalization, bundle.lexicon, gate.marks, self._any_label)
        if known.model is not None:
            return [known.onto(views, self._task, gate)] * len(ways)
        served = []
        for name in ways:
            precision, settings = self._ways[name]
            opinion, seconds = _opinion(bundle, precision, settings, views.texts.originals)
            self._seconds = self._seconds or seconds
            served.append(known.onto(views.with_model(opinion, bundle.lexicon), self._task, gate))
        return served

    def _ask(self, expert: Bundle, views: NDArray[np.bool_]) -> tuple[list[Opinion], float]:
        """For each way the expert's opinion, with the model's as filler; and its time."""
        default, order = self.fit.scoring.default, label_order(expert, self._task)
        assert default.model
        texts = [text for text, asked in zip(hardest_parts(default), views, strict=True) if asked]
        expert = revised(expert, gate=GateParameters(scripts=self._bundle.manifest.gate.scripts))
        # With our own encoder as the expert, early exit changes its answers too. A pretrained one
        # takes minutes, so its int8 answers stand for those of fp16, which is the finer graph.
        keys = [
            (
                "int8" if expert.manifest.pretrained else precision,
                settings.early_exit and len(expert.manifest.stages) > 1,
            )
            for precision, settings in self._ways.values()
        ]
        found, times = {}, []
        for precision, early_exit in dict.fromkeys(keys):
            settings = Settings(device="cpu", early_exit=early_exit)
            own, seconds = _opinion(expert, precision, settings, texts, "mean")
            probabilities, readable = default.model.probabilities.copy(), views.copy()
            probabilities[views], readable[views] = own.probabilities[:, order], own.readable
            found[precision, early_exit] = opinion_of(self._task, probabilities, readable)
            times.append(seconds)
        return [found[key] for key in keys + keys[:1]][: len(self.fit.scoring.ways)], times[0]

    def _passage_bars(self, gate: GateParameters) -> dict[str, PassageBar]:
        """For the label of the default aggregation, or for both of two where that is quick."""
        task, own = self._task, self._any_label
        is_quick = len(task.labels) == 2 and not (task.multi_label or self._is_pretrained)
        if not (labels := [0, 1] if is_quick else [] if own is None else [own]):
            return {}
        pledges = self.fit.pledges(self._targets, self._options.accept_without_promise)
        outcome = self.fit.outcomes(pledges)[0]
        usable, bars = outcome.accepted & ~self.fit.wrong(outcome.answers), {}
        usual = usual_passage(self.fit.scoring.default.phrases)
        lowest = EVERY_PASSAGE.model_copy(update=usual)
        every = gate.model_copy(update={"passages": dict.fromkeys(task.labels, lowest)})
        with _opened(revised(self._bundle, gate=every), *next(iter(self._ways.values()))) as model:
            for label in labels:
                name = task.labels[label]

                def strongest(texts: list[str], name: str = name) -> NDArray[np.float64]:
                    self._report(
                        f"reading {len(texts):,} texts composed of dev rows, for any:{name}"
                    )
                    found, weights = (
                        model.read(texts, f"any:{name}").checked(),
                        np.zeros(len(texts)),
                    )
                    for row, passage in found.passages.items():
                        weights[row] = passage.evidence.weight
                    return weights

                harmless, harmful = (
                    [self._texts[row] for row in (usable & side).nonzero()[0]]
                    for side in (self._truth != label, self._truth == label)
                )
                documents = _PRETRAINED_DOCUMENTS if self._is_pretrained else _DOCUMENTS
                if bar := fit_bar(harmless, harmful, min(documents, len(harmful)), strongest):
                    bars[name] = bar.model_copy(update=usual)
        return bars


def _opened(bundle: Bundle, precision: str, settings: Settings) -> Classifier:
    """Without rules or an expert."""
    engine = Engine(Device("cpu", "export"), settings)
    runner = engine.attach(OnnxBackend.open(bundle, "cpu", settings, precision))
    return Classifier(
        bundle, engine, settings.model_copy(update={"expert": False}), runner, RuleSet()
    )


def _opinion(
    bundle: Bundle, precision: str, settings: Settings, texts: Sequence[str], aggregation: str = ""
) -> tuple[Opinion, float]:
    """With it come the seconds for each text."""
    with _opened(bundle, precision, settings) as classifier:
        began = time.perf_counter()
        opinion = classifier.read(texts, aggregation).checked()
        return opinion, (time.perf_counter() - began) / len(texts)
