"""Has a teacher label texts, so that our encoder can learn from far more than the labelled rows."""

import hashlib
import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.fingerprints import fingerprint
from glyphgate.classifier import Classifier
from glyphgate.engine.engine import Device, Engine
from glyphgate.files import Example
from glyphgate.settings import Settings
from glyphgate_export.exporting.helpers import as_bundle, label_order
from glyphgate_export.exporting.label_checks import check_better_than_chance, check_order
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.kept import Vectors, compute_once
from glyphgate_export.training.progress import Display

KEPT_FILE = "teacher-labels.safetensors"
_CHECKED_ROWS = 200


def new_texts(corpus: Corpus, texts: Sequence[str]) -> list[str]:
    """Each once, without those that have a true label, and without the dev rows."""
    labelled = {fingerprint(row.text) for row in (*corpus.train, *corpus.dev)}
    by_print = {fingerprint(text): text for text in texts}
    return [text for known, text in by_print.items() if known not in labelled]


def taught_by(
    teacher: Path, corpus: Corpus, texts: Sequence[str], folder: Path, display: Display
) -> Corpus:
    """The corpus with these texts added. The teacher's answers are kept in `folder`."""
    task, fresh = corpus.task, new_texts(corpus, texts)
    if left_out := len(texts) - len(fresh):
        display.say(
            f"Leaving out {left_out:,} unlabelled texts that are repeats, training rows or dev rows"
        )
    if not fresh:
        return corpus
    display.say(f"Labelling {len(fresh):,} texts with {teacher}")
    with ExitStack() as stack:

        @cache  # a run that finds all its answers kept has no need of the teacher
        def opened() -> tuple[Classifier, list[int]]:
            bundle = stack.enter_context(as_bundle(teacher, task, fresh, "--teacher", display.say))
            settings = Settings(expert=False, gate="off")
            engine = Engine(Device.choose(settings, bundle.folder), settings)
            stack.callback(engine.close)
            classifier = Classifier(bundle, engine, settings)
            own, rows = (
                bundle.manifest.task,
                random.Random(0).sample(corpus.dev, min(len(corpus.dev), _CHECKED_ROWS)),
            )
            chosen = classifier.read([row.text for row in rows], "mean").checked().labels
            truth = own.truth([row.labels for row in rows], str)
            check_order(own, chosen, truth, f"--teacher {teacher}")
            check_better_than_chance(own, chosen, truth, f"--teacher {teacher}")
            return classifier, label_order(bundle, task)

        def read(rows: NDArray[np.intp]) -> Vectors:
            classifier, order = opened()
            readings = classifier.read([fresh[row] for row in rows], "mean").checked()
            return readings.probabilities[:, order].astype(np.float32)

        folder.mkdir(parents=True, exist_ok=True)
        maker = _identify(teacher, task.labels)
        soft = compute_once(fresh, read, folder / KEPT_FILE, maker, display)
    names = [
        tuple(task.labels[at] for at in sorted(own)) for own in task.ranked(task.choose(soft), soft)
    ]
    taught = [
        Example(text, own if task.multi_label else own[0])
        for text, own in zip(fresh, names, strict=True)
    ]
    zeros = np.zeros((len(corpus.train), len(task.labels)), np.float32)
    return replace(corpus, taught=taught, soft=np.concatenate([zeros, np.maximum(soft, 1e-12)]))


def _identify(teacher: Path, labels: Sequence[str]) -> str:
    digest = hashlib.sha256(ascii(labels if teacher.exists() else (labels, str(teacher))).encode())
    for path in sorted([*teacher.glob("*.safetensors"), *teacher.glob("*model*.bin")]):
        if path.name != KEPT_FILE:
            digest.update(path.read_bytes())
    return digest.hexdigest()
