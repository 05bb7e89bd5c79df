"""One model's steps before and after the queue. Nothing here waits."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.bundle.loading import Bundle
from glyphgate.engine.runner import Outcome, Runner
from glyphgate.errors import Expired, GlyphgateError, Overloaded, SettingsError, Unavailable
from glyphgate.gate.gate import STEPS, Gate
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.expert import Expert
from glyphgate.pipeline.occlusion import Occlusion
from glyphgate.pipeline.reader import Passages, Reader
from glyphgate.prediction import Explanation
from glyphgate.settings import MAX_CHARACTERS, GateMode, Settings
from glyphgate.text.ragged import Indexes

PART_SIZE = 32_768
"""A larger call goes through the queue a part at a time, so that it never fills it."""
_REFUSALS = {Overloaded, Expired, Unavailable}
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
        expert: Expert | None = None,
    ) -> None:
        manifest = bundle.manifest
        self.bundle, self.rules, self.runner, self.settings = bundle, rules, runner, settings
        self.name, self.labels, self.expert = name or manifest.name, manifest.labels, expert
        self.task = manifest.task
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

    def gate_with(self, rules: RuleSet, mode: GateMode) -> Gate:
        parameters, threshold = self.bundle.manifest.gate, self.settings.attention_threshold
        return Gate(self.task, parameters, self.bundle.lexicon, rules, mode, threshold)

    def judge(self, readings: Readings) -> Answers:
        """The answers as they stand before any expert."""
        return Answers(self._identity, readings, self.gate.decide(readings))

    def escalating(self, answers: Answers) -> Indexes:
        if not self.expert:
            return _NO_ROWS
        return self.gate.escalating(answers.readings, answers.decisions)

    def reconsider(
        self, answers: Answers, rows: Indexes, passages: Passages, outcome: Outcome
    ) -> dict[int, GlyphgateError]:
        """Takes in what the expert made of some rows. Those that it failed on stay as they were."""
        assert self.expert
        probabilities, errors = self.expert.opinion(passages, outcome)
        if len(read := np.delete(np.arange(len(rows)), list(errors))):
            self.gate.reconsider(
                answers.readings, answers.decisions, rows[read], probabilities[read]
            )
            answers.refresh()
        return errors

    def occlude(self, passages: Passages, outcome: Outcome) -> Occlusion:
        readings = self.reader.postprocess(passages, outcome).checked()
        return Occlusion(passages, _whole(outcome), readings, self.bundle.tokenizer.specials)

    def explanation(self, occlusion: Occlusion, outcome: Outcome, answers: Answers) -> Explanation:
        readings, decisions, output = answers.readings, answers.decisions, _whole(outcome)
        [threshold] = self.gate.thresholds(decisions.model_labels, decisions.probabilities).tolist()
        if passage := readings.passages.get(0) if self.gate.mode == "calibrated" else None:
            threshold = max(threshold, passage[1])
        return Explanation(
            prediction=answers.prediction(0),
            step=STEPS[decisions.steps[0]],
            gate=self.gate.mode,
            threshold=threshold,
            matches=self.gate.matches(readings, 0),
            window=occlusion.window,
            block=occlusion.block,
            influences=occlusion.influences(output),
            offsets=occlusion.offsets,
            heads=occlusion.heads(output),
            explained_label=self.labels[occlusion.label],
        )


def load_rules(bundle: Bundle, settings: Settings) -> RuleSet:
    path = settings.rules or bundle.rules_file
    return RuleSet.load(path, bundle.manifest.labels) if path else RuleSet()


def load_expert(
    bundle: Bundle, settings: Settings, load: Callable[[Bundle], Runner]
) -> Expert | None:
    inner = bundle.open_expert() if settings.expert else None
    return Expert(inner, load(inner), bundle.manifest.labels) if inner else None


def rendered(answers: Answers, render: Render[T]) -> list[T | GlyphgateError]:
    """Each text's answer, or its error."""
    results: list[T | GlyphgateError] = [*render(answers)]
    for row, error in answers.readings.errors.items():
        results[row] = error
    return results


def size_of(texts: Sequence[str]) -> int:
    """About the tokens that the texts will make, known before they are read."""
    if (total := sum(map(len, texts))) > MAX_CHARACTERS:
        total = sum(length for length in map(len, texts) if length <= MAX_CHARACTERS)
    return len(texts) + total


def parts_of(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Runs of texts of at most `PART_SIZE` together, or one longer text."""
    first = size = 0
    for row, length in enumerate(map(len, texts)):
        if size and size + length >= PART_SIZE:
            yield texts[first:row]
            first, size = row, 0
        size += length + 1
    if size:
        yield texts[first:]


def raise_refusal(results: list[T | GlyphgateError]) -> list[T | GlyphgateError]:
    """What the queue says of one text, it says of the whole call."""
    if not _REFUSALS.isdisjoint(map(type, results)):
        answered(next(found for found in results if type(found) in _REFUSALS))
    return results


def answered(found: T | GlyphgateError) -> T:
    """The answer, or raises the error that stands in its place."""
    if isinstance(found, GlyphgateError):
        # Many texts may share one error, whose traceback would grow with each.
        raise found.with_traceback(None)
    return found


def _whole(outcome: Outcome) -> Output:
    for error in outcome.errors.values():
        raise error
    assert outcome.output is not None
    return outcome.output
