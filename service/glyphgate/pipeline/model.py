"""A loaded model: its bundle, its rules and its gate. `pipeline.py` drives it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from glyphgate.bundle.loading import Bundle
from glyphgate.engine.runner import Runner
from glyphgate.errors import GlyphgateError, SettingsError
from glyphgate.gate.corrections import Corrections
from glyphgate.gate.gate import Gate
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.reader import Reader
from glyphgate.settings import GateMode, Settings
from glyphgate.text.ragged import Indexes

_NO_ROWS = np.zeros(0, np.intp)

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
        self.reader = Reader(bundle.tokenizer, manifest.windows, self.gate)
        self._identity = ModelIdentity(
            self.name, bundle.version, rules.version, self.task, settings.audit_share
        )

    @property
    def promises(self) -> dict[str | None, float]:
        return self.bundle.gate.promises if self.gate.mode == "calibrated" else {}

    def gate_with(self, rules: RuleSet, mode: GateMode) -> Gate:
        parameters, threshold = self.bundle.manifest.gate, self.settings.attention_threshold
        return Gate(self.task, parameters, self.bundle.lexicon, rules, mode, threshold)

    def judge(self, readings: Readings) -> Answers:
        """The answers as they stand before any expert."""
        decisions = self.gate.decide(readings)
        if self.corrections:
            self.corrections.apply(readings, decisions)
        return Answers(self._identity, readings, decisions)

    def escalating(self, answers: Answers) -> Indexes:
        if not self.expert:
            return _NO_ROWS
        return self.gate.escalating(answers.readings, answers.decisions)

    def reconsider(self, answers: Answers, rows: Indexes, opinion: Readings) -> None:
        """Takes in what the expert made of some rows. Those that it failed on stay as they were."""
        assert self.expert
        if len(read := np.delete(np.arange(len(rows)), list(opinion.errors))):
            order = list(map(self.expert.labels.index, self.labels))
            probabilities = opinion.probabilities[read][:, order]
            self.gate.reconsider(answers.readings, answers.decisions, rows[read], probabilities)
            answers.refresh()


def load_rules(bundle: Bundle, settings: Settings) -> RuleSet:
    path = settings.rules or bundle.rules_file
    return RuleSet.load(path, bundle.manifest.labels) if path else RuleSet()


def load_corrections(
    bundle: Bundle, settings: Settings, is_shared: bool = False
) -> Corrections | None:
    task, normalization = bundle.manifest.task, bundle.tokenizer.normalization
    path = settings.corrections
    return Corrections(path, task, normalization, is_shared) if path else None


def load_expert(
    bundle: Bundle, settings: Settings, load: Callable[[Bundle], Runner]
) -> Model | None:
    inner = bundle.open_expert() if settings.expert else None
    own = settings.model_copy(update={"gate": "calibrated"})
    return Model(inner, RuleSet(), load(inner), own) if inner else None


def answered(found: T | GlyphgateError) -> T:
    """The answer, or raises the error that stands in its place."""
    if isinstance(found, GlyphgateError):
        # Many texts may share one error, whose traceback would grow with each.
        raise found.with_traceback(None)
    return found
