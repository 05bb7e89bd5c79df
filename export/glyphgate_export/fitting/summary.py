"""The table that `fit` ends with: each part of the bundle on the dev rows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from glyphgate.classifier import Classifier
from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.settings import Settings
from glyphgate.text.normalize import TextBatch
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets


@dataclass(frozen=True)
class Part:
    name: str
    accuracy: float
    accepted: float
    texts_per_second: float


def measure_parts(
    bundle: Path, teacher: Path | None, dev: Sequence[Example], targets: Targets
) -> list[Part]:
    with Classifier.open(bundle, Settings(expert=False)) as encoder:
        parts = [
            _lexicon_alone(encoder, dev, targets),
            _measure("The encoder, with the lexicon", encoder, dev),
        ]
    if teacher:
        with Classifier.open(teacher) as expert:
            parts.append(_measure("The expert alone", expert, dev))
    if encoder.bundle.manifest.expert:
        with Classifier.open(bundle) as pair:
            parts.append(_measure("The pair", pair, dev))
    return parts


def _measure(name: str, classifier: Classifier, dev: Sequence[Example]) -> Part:
    task, began = classifier.task, time.perf_counter()
    decisions = classifier.answer(classifier.read([row.text for row in dev])).decisions
    speed = len(dev) / (time.perf_counter() - began)
    right = task.right(decisions.labels, task.truth([row.labels for row in dev], str))
    return Part(name, float(right.mean()), float(decisions.accepted.mean()), speed)


def _lexicon_alone(classifier: Classifier, dev: Sequence[Example], targets: Targets) -> Part:
    """It stands in the model's place, behind a gate that is fitted for it."""
    task, texts, began = classifier.task, [row.text for row in dev], time.perf_counter()
    bundle = classifier.bundle
    probabilities = task.activate(
        bundle.lexicon.find(TextBatch(texts, bundle.tokenizer.normalization).points).scores
    )
    speed = len(dev) / (time.perf_counter() - began)
    own = replace(
        classifier.read(texts, "mean"),
        probabilities=probabilities,
        labels=task.choose(probabilities),
        attention=np.zeros(len(dev)),
    )
    fit = GateFit({"": own}, task.truth([row.labels for row in dev], str), task, Lexicon([], task))
    accuracy = fit.default.model_accuracy
    return Part("The lexicon alone", accuracy, fit.accepted(fit.pledges(targets)), speed)
