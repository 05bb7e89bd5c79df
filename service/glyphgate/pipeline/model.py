"""A loaded model: its bundle, its rules and its gate. `pipeline.py` drives it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from glyphgate.bundle.loading import Bundle
from glyphgate.engine.runner import Runner
from glyphgate.errors import GlyphgateError, SettingsError
from glyphgate.gate.corrections import Corrections
from glyphgate.gate.gate import Gate
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.reading import Readings
from glyphgate.gate.restating import RuleWatch
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import MODEL_RUNG
from glyphgate.gate.views import views_of
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.reader import Reader
from glyphgate.pipeline.selftest import check_texts
from glyphgate.settings import GateMode, Settings

T = TypeVar("T")
Render = Callable[[Answers], list[T]]
"""Gives what a caller wants of each row: a `Prediction`, or a message's bytes."""


class Model:
    def __init__(
        self,
        bundle: Bundle,
        rules: RuleSet,
        runner: Runner,
        settings: Settings,
        name: str = "",
        expert: "Model | None" = None,
        corrections: Corrections | None = None,
    ) -> None:
        manifest = bundle.manifest
        self.bundle, self.rules, self.runner, self.settings = bundle, rules, runner, settings
        self.name, self.labels, self.expert = name or manifest.name, manifest.labels, expert
        self.task, self.corrections = manifest.task, corrections
        self.version_key = self.name, bundle.version
        self.has_attention = manifest.pretrained is None
        if settings.gate == "attention" and not self.has_attention:
            raise SettingsError(
                f"--gate attention: {bundle.folder} holds a pretrained model, and only glyphgate's "
                "own encoder has an attention score; use --gate calibrated"
            )
        self.gate = self.gate_with(rules, settings.gate)
        # A GPU reads every text sooner than the host could sort them.
        is_cheapest_first = settings.early_exit and runner.device == "cpu"
        self.lowest = self.gate.lowest if is_cheapest_first else MODEL_RUNG
        self.highest = self.gate.highest if expert else MODEL_RUNG
        """The rungs of the ladder that this model uses."""
        self.reader = Reader(bundle.tokenizer, manifest.windows, self.gate)
        self._rule_watch = RuleWatch.of(manifest.gate, rules)
        self._identity = ModelIdentity(
            self.name, bundle.version, rules.version, self.task, settings.audit_share
        )

    @property
    def stated(self) -> GateParameters:
        """The gate with the promise that holds for this lexicon and these rules."""
        gate = self.bundle.gate
        return self._rule_watch.restated(gate) if self._rule_watch else gate

    @property
    def promises(self) -> dict[str | None, float]:
        return self.stated.promises if self.gate.mode == "calibrated" else {}

    @property
    def branch_promises(self) -> dict[str | None, float]:
        bar = self.stated.branch if self.gate.mode == "calibrated" else None
        return {None: bar.promised_error} if bar and bar.promised_error else {}

    def gate_with(self, rules: RuleSet, mode: GateMode) -> Gate:
        bundle, threshold = self.bundle, self.settings.attention_threshold
        room = bundle.tokenizer.specials.room(bundle.manifest.windows.length)
        return Gate(self.task, bundle.manifest.gate, bundle.lexicon, rules, mode, threshold, room)

    def views(self, texts: Sequence[str], any_label: int | None) -> Readings:
        normalization, lexicon = self.bundle.tokenizer.normalization, self.bundle.lexicon
        return views_of(texts, normalization, lexicon, self.gate.usual_marks, any_label)

    def judge(self, readings: Readings, rung: int, top: int) -> Answers:
        decisions = self.gate.decide(readings, rung, top)
        if self.corrections:
            self.corrections.apply(decisions)
        if self._rule_watch:
            self._rule_watch.count(decisions)
        return Answers(self._identity, decisions)


def load_rules(bundle: Bundle, settings: Settings) -> RuleSet:
    path = settings.rules or bundle.rules_file
    return RuleSet.load(path, bundle.manifest.labels) if path else RuleSet()


def load_corrections(
    bundle: Bundle, settings: Settings, is_shared: bool = False
) -> Corrections | None:
    task, normalization = bundle.manifest.task, bundle.tokenizer.normalization
    path = settings.corrections
    return Corrections(path, task, normalization, is_shared, bundle.manifest) if path else None


def load_expert(
    bundle: Bundle, settings: Settings, load: Callable[[Bundle], Runner]
) -> Model | None:
    if not (inner := bundle.open_expert() if settings.expert else None):
        return None
    check_texts(inner)
    # Only its model counts, and it reads the scripts that the outer bundle's dev rows had.
    gate = GateParameters(scripts=bundle.manifest.gate.scripts)
    inner = replace(inner, manifest=inner.manifest.model_copy(update={"gate": gate}))
    return Model(inner, RuleSet(), load(inner), settings.model_copy(update={"gate": "calibrated"}))


def answered(found: T | GlyphgateError) -> T:
    """The answer, or raises the error that stands in its place."""
    if isinstance(found, GlyphgateError):
        # Many texts may share one error, whose traceback would grow with each.
        raise found.with_traceback(None)
    return found
