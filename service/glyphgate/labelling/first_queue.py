"""The queue that `glyphgate label` makes: a uniform sample, then the most useful texts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from glyphgate.bundle.fingerprints import fingerprint, read_fingerprints
from glyphgate.bundle.loading import read_manifest
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.files.review_queue import SPLIT_COLUMN, TEACHER_COLUMN
from glyphgate.files.table import Row, chunks
from glyphgate.labelling.choosing import by_doubt, by_variety, first_new
from glyphgate.labelling.pool import draw_pool
from glyphgate.labelling.prompt import Labels
from glyphgate.labelling.repeats import NearRepeats, gist
from glyphgate.prediction import Prediction, ReviewReason
from glyphgate.report.terminal import progress_bar
from glyphgate.review.sheets import Line, Sheet, label_cell
from glyphgate.settings import Settings

_DEV_ROWS = 500
_POOL, _POOL_FOR_EACH_ROW = 30_000, 3


class Answer(NamedTuple):
    labels: Sequence[str]
    confidence: float
    margin: float
    """Over the next best answer. It finds more useful texts than the confidence does."""


@dataclass
class FirstQueue:
    dev: list[str]
    train: list[str]
    rows_read: int
    answers: Mapping[str, Answer] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        return [*self.dev, *self.train]

    def sheet(self, labels: Sequence[str], multi_label: bool, taught: Sequence[Labels]) -> Sheet:
        header = ["text", "label", TEACHER_COLUMN, SPLIT_COLUMN]
        lines = []
        for at, (text, teachers) in enumerate(zip(self.texts, taught, strict=True)):
            split = "dev" if at < len(self.dev) else "train"
            cells: list[str | float] = [text, "", label_cell(teachers, multi_label), split]
            if answer := self.answers.get(text):
                cells += [label_cell(answer.labels, multi_label), round(answer.confidence, 3)]
            elif self.answers:
                cells += ["", ""]
            lines.append(Line(cells, guess=teachers))
        return Sheet(header + ["answer", "confidence"] * bool(self.answers), lines, labels)


def choose(
    texts: Iterable[str],
    limit: int,
    dev_rows: int | None,
    earlier: Sequence[str],
    model: Path | None,
    settings: Settings,
    seed: int,
) -> FirstQueue:
    """The same arguments give the same queue, so a stopped run finds its replies again."""
    skipped, learnt, lottery = set(map(gist, earlier)), set[str](), str(seed)
    taught = set[str]()
    if model:
        manifest = read_manifest(model)
        lottery += str(manifest.checksums)  # or each round would draw the same dev rows
        # What `fit --unlabelled` taught it is often the whole log. Such a text is still worth a
        # true label, but as a dev row it could not judge this bundle or one that replaces it.
        (taught if manifest.training.get("taught_rows") else learnt).update(
            read_fingerprints(model)
        )

    def is_wanted(text: str) -> bool:
        return not ((skipped and gist(text) in skipped) or (learnt and fingerprint(text) in learnt))

    fewest = _POOL_FOR_EACH_ROW * limit
    pool, rows_read = draw_pool(texts, max(_POOL, fewest), fewest, lottery, is_wanted)
    seen = NearRepeats(earlier)
    if dev_rows is None:
        dev_rows = min(_DEV_ROWS, min(limit, len(pool)) // 3)
    dev = first_new((text for text in pool if fingerprint(text) not in taught), dev_rows, seen)
    held = set(dev)
    others, count = [text for text in pool if text not in held], limit - len(dev)
    answers = {}
    if model:
        answers = _answers(model, settings, [*dev, *others])
        # A text that the model cannot read would teach it nothing, so it comes last.
        margins = [answers[text].margin if text in answers else math.inf for text in others]
        order = by_doubt(others, margins, count)
    else:
        order = by_variety(others)
    queue = FirstQueue(dev, first_new(order, count, seen), rows_read, answers)
    if not queue.texts:
        raise DataError(
            f"all {rows_read:,} texts are in a file of --skip, or were learnt by --model; give "
            "newer texts"
        )
    return queue


def _answers(model: Path, settings: Settings, texts: Sequence[str]) -> dict[str, Answer]:
    answers = {}
    with (
        Classifier.open(model, settings.model_copy(update={"expert": False})) as classifier,
        progress_bar("Classifying", len(texts)) as advance,
    ):
        for chunk in chunks(Row("", [], text) for text in texts):
            own = [row.text for row in chunk]
            for text, one in zip(own, classifier.classify_many(own), strict=True):
                if isinstance(one, Prediction) and one.review_reason is not ReviewReason.UNREADABLE:
                    rival = 0 if classifier.task.multi_label else one.ranking[1].probability
                    answers[text] = Answer(one.labels, one.confidence, one.confidence - rival)
            advance(len(chunk))
    return answers
