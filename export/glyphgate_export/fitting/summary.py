"""The table that `fit` ends with: the baseline and the bundle on the dev rows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.table import Table

from glyphgate.classifier import Classifier
from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import Expected
from glyphgate.report.terminal import table
from glyphgate.settings import Settings
from glyphgate.text.normalize import TextBatch
from glyphgate_export.calibration.bare import fit_on_opinions
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import Targets

_TIMED_ROWS = 100


@dataclass(frozen=True)
class Part:
    name: str
    accuracy: float
    accepted: float
    texts_per_second: float


def summary(bundle: Path, baseline: Path, dev: Sequence[Example], targets: Targets) -> Table:
    figure = "Agrees with the teacher" if any(row.by_teacher for row in dev) else "Accuracy"
    grid = table(f"On the {len(dev):,} dev rows", figure, "Accepted", "Texts a second")
    # Of the rows that the teacher gave a label, since its blanks are not learnt.
    both = [row for row in dev if row.teacher_labels is not None and not row.by_teacher]
    if both:
        agreed = sum(set(row.teacher_labels or ()) == set(row.labels) for row in both)
        name = f"The queue's teacher, which agreed with people on {agreed:,} of {len(both):,}"
        grid.add_row(name, f"{agreed / len(both):.1%}")
    for part in measure_parts(bundle, baseline, dev, targets):
        speed = f"{part.texts_per_second:,.0f}"
        grid.add_row(part.name, f"{part.accuracy:.1%}", f"{part.accepted:.0%}", speed)
    return grid


def measure_parts(
    bundle: Path, baseline: Path, dev: Sequence[Example], targets: Targets
) -> list[Part]:
    with Classifier.open(bundle, Settings(expert=False, cache_size=0)) as encoder:
        gate = encoder.bundle.manifest.gate
        parts = [
            _baseline(encoder, baseline, dev, targets),
            _measure("The encoder, with the lexicon", encoder, gate.rungs["model"].expected, dev),
        ]
    if "expert" in gate.rungs:
        with Classifier.open(bundle) as pair:
            parts.append(_measure("With the expert too", pair, gate.expected, dev))
    return parts


def _measure(
    name: str, classifier: Classifier, expected: Expected | None, dev: Sequence[Example]
) -> Part:
    """Export has read every row already, and the expert is slow, so only a few are timed."""
    assert expected and expected.accuracy is not None
    texts = [row.text for row in dev[:: max(len(dev) // _TIMED_ROWS, 1)]]
    began = time.perf_counter()
    classifier.answer(texts)
    speed = len(texts) / (time.perf_counter() - began)
    return Part(name, expected.accuracy, 1 - expected.doubtful, speed)


def _baseline(classifier: Classifier, path: Path, dev: Sequence[Example], targets: Targets) -> Part:
    """It stands in the model's place, behind a gate that is fitted for it."""
    task, normalization = classifier.task, classifier.bundle.tokenizer.normalization
    lexicon, texts = Lexicon.load(path, task, normalization), [row.text for row in dev]
    began = time.perf_counter()
    probabilities = task.activate(lexicon.find(TextBatch(texts, normalization).points).scores)
    speed = len(dev) / (time.perf_counter() - began)
    truth = task.truth([row.labels for row in dev], str)
    fit = fit_on_opinions(task, texts, truth, Opinions(model=probabilities))
    fit.can_promise = not any(row.by_teacher for row in dev)
    accepted = fit.accepted(fit.pledges(targets))
    return Part(
        "TF-IDF, the baseline",
        float(task.right(task.choose(probabilities), truth).mean()),
        accepted,
        speed,
    )
