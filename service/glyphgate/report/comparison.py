"""The figures of `glyphgate compare`. As JSON, these classes are its documented format."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from glyphgate.bundle.fingerprints import warn_of_seen
from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import read_manifest
from glyphgate.bundle.task import MultiLabelTask
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError, GlyphgateError
from glyphgate.files.table import Row, chunks, warn
from glyphgate.prediction import Source
from glyphgate.report import statistics
from glyphgate.report.evaluation import quote, verdict
from glyphgate.report.statistics import Estimate, Flags, Share, share
from glyphgate.report.terminal import progress_bar
from glyphgate.settings import Settings
from glyphgate.text.display import excerpt

FORMAT_VERSION = 1
MOST_FLIPS, _TIMED_ROWS = 200, 100

Verdict = Literal["worse", "better", "same", "unknown"]


@dataclass(frozen=True)
class Side:
    folder: str
    version: str
    accuracy: Share | None
    accepted: Share | None
    accepted_error: Share | None
    texts_per_second: float
    broken_promises: list[str]
    """In words, each that these rows contradict beyond chance."""


@dataclass(frozen=True)
class LabelChange:
    label: str
    rows: int | None
    answers: tuple[int, int]
    """How often the old model gave it, and the new one."""
    f1: tuple[Estimate | None, Estimate | None]


@dataclass(frozen=True)
class Flip:
    place: str
    text: str
    labels: Sequence[str] | None
    old: Sequence[str]
    new: Sequence[str]


@dataclass(frozen=True)
class Comparison:
    data: str
    rows: int
    old: Side
    new: Side
    difference: Estimate | None
    """In accuracy, new less old, with each row compared with itself. None without labels."""
    verdict: Verdict
    accepts_far_fewer: bool
    labels_lost: list[str]
    labels_gained: list[str]
    labels: list[LabelChange]
    differing: Share | None
    mended: int | None
    broken: int | None
    flips: list[Flip]
    """The first few: those that the new model broke, and then the rest."""
    format_version: int = FORMAT_VERSION

    @property
    def passes(self) -> bool:
        faults = self.labels_lost, self.new.broken_promises, self.accepts_far_fewer
        return self.verdict != "worse" and not any(faults)


class Known(NamedTuple):
    """A model's answers to some rows."""

    labels: list[tuple[str, ...]]
    """The most probable first."""
    accepted: Flags


@dataclass(frozen=True)
class Run:
    classifier: Classifier
    answers: Known
    texts_per_second: float
    label_map: LabelMap

    @property
    def labels(self) -> Sequence[str]:
        return self.label_map.each(self.classifier.labels)

    @cached_property
    def said(self) -> list[tuple[str, ...]]:
        return [self.label_map.each(own) for own in self.answers.labels]

    @property
    def accepted(self) -> Flags:
        return self.answers.accepted


def compare_bundles(
    data: str,
    rows: Sequence[Row],
    folders: Sequence[Path],
    settings: Settings,
    aggregation: str,
    min_accepted: float,
    label_map: LabelMap,
    new: Known | None = None,
) -> Comparison:
    """`folders` are the old bundle and the new one. The rows have the map's new labels.

    With `new`, the new bundle's answers are known already, and it is run only to be timed.
    """
    runs, timed = [], rows[:_TIMED_ROWS] if new else rows
    with progress_bar("Comparing", len(rows) + len(timed)) as advance:
        for folder, own, known in zip(folders, (rows, timed), (None, new), strict=True):
            if not known:
                warn_of_seen(folder, [row.text for row in rows if row.labels is not None])
            labels = read_manifest(folder).labels
            rules = label_map.rules(settings.rules, labels) if settings.rules else None
            with Classifier.open(folder, settings, rules) as classifier:
                began = time.perf_counter()
                answers = _answers(classifier, own, aggregation, advance)
                speed = len(own) / (time.perf_counter() - began)
                runs.append(Run(classifier, known or answers, speed, label_map))
    return _compare_runs(data, rows, runs[0], runs[1], min_accepted)


def _answers(
    classifier: Classifier, rows: Sequence[Row], aggregation: str, advance: Callable[[int], None]
) -> Known:
    answers = []
    for chunk in chunks(rows):
        found = classifier.classify_many([row.text for row in chunk], aggregation)
        for row, answer in zip(chunk, found, strict=True):
            if isinstance(answer, GlyphgateError):
                raise DataError(f"{row.place}: {answer}")
            answers.append(answer)
        advance(len(chunk))
    accepted = [one.source is not Source.RULE and not one.needs_review for one in answers]
    return Known([tuple(one.labels) for one in answers], np.array(accepted))


def _compare_runs(
    data: str, rows: Sequence[Row], old: Run, new: Run, min_accepted: float
) -> Comparison:
    """`min_accepted` is a share of what the old gate accepts."""
    # A gate is judged on a uniform sample, which in a review queue is the dev rows.
    fair = np.array([row.split != "train" for row in rows])
    if not fair.any():
        warn(f"{data}: the queue has no labelled dev rows, so neither gate's promise is checked")
    # Both gates see the same rows, so any rows can show that one of them accepts far fewer.
    counted = fair if fair.any() else ~fair
    was_accepted, is_accepted = old.accepted[counted], new.accepted[counted]
    before, after = old.labels, new.labels
    names = list(
        dict.fromkeys([*before, *after, *(label for row in rows for label in row.labels or ())])
    )
    sets, is_labelled = MultiLabelTask(names), rows[0].labels is not None
    truth = sets.truth([row.labels or () for row in rows], str)
    said = [sets.truth(run.said, str) for run in (old, new)]
    was_right, is_right = (sets.right(own, truth) for own in said)
    differs, broken = ~sets.right(said[0], said[1]), was_right & ~is_right & is_labelled
    saved = statistics.errors_saved(was_right, is_right) if is_labelled else None
    f1 = [statistics.f1_scores(truth, own) if is_labelled else [None] * len(names) for own in said]
    flipped = [*np.flatnonzero(broken), *np.flatnonzero(differs & ~broken)][:MOST_FLIPS]
    return Comparison(
        data=data,
        rows=len(rows),
        old=_side(old, counted, fair, was_right if is_labelled else None),
        new=_side(new, counted, fair, is_right if is_labelled else None),
        difference=saved and Estimate(*(value / len(rows) for value in vars(saved).values())),
        verdict=_verdict(saved),
        accepts_far_fewer=bool(is_accepted.sum() < min_accepted * was_accepted.sum())
        and _verdict(statistics.errors_saved(was_accepted, is_accepted)) == "worse",
        labels_lost=[label for label in before if label not in after],
        labels_gained=[label for label in after if label not in before],
        labels=[
            LabelChange(
                label=label,
                rows=int(truth[:, at].sum()) if is_labelled else None,
                answers=(int(said[0][:, at].sum()), int(said[1][:, at].sum())),
                f1=(f1[0][at], f1[1][at]),
            )
            for at, label in enumerate(names)
        ],
        differing=share(differs),
        mended=int((is_right & ~was_right).sum()) if is_labelled else None,
        broken=int(broken.sum()) if is_labelled else None,
        flips=[_flip(rows[at], old.said[at], new.said[at]) for at in flipped],
    )


def _flip(row: Row, old: Sequence[str], new: Sequence[str]) -> Flip:
    return Flip(row.place, quote(row.text), row.labels, old, new)


def _verdict(saved: Estimate | None) -> Verdict:
    if saved is None:
        return "unknown"
    return "worse" if saved.high < 0 else "better" if saved.low > 0 else "same"


def _side(run: Run, counted: Flags, fair: Flags, right: Flags | None) -> Side:
    accepted = run.accepted & fair
    return Side(
        folder=str(run.classifier.bundle.folder),
        version=run.classifier.bundle.version,
        accuracy=None if right is None else share(right),
        accepted=share(run.accepted[counted]),
        accepted_error=None if right is None else share(~right[accepted]),
        texts_per_second=run.texts_per_second,
        broken_promises=[] if right is None else list(_broken_promises(run, accepted, right)),
    )


def _broken_promises(run: Run, accepted: Flags, right: Flags) -> Iterator[str]:
    for label, promised in run.classifier.stated.promises.items():
        is_own = np.array([label is None or label in own[:1] for own in run.answers.labels])
        if (error := share(~right[accepted & is_own])) and verdict(promised, error) == "broken":
            which = "" if label is None else f' as "{excerpt(label)}"'
            yield (
                f"{error.value:.1%} of the answers that it accepts{which} are wrong, where it "
                f"allows {promised * 100:g}%"
            )
