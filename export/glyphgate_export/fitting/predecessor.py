"""The bundle that `fit --replaces` starts from and is judged against. It is only ever read."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from glyphgate.bundle.fingerprints import fingerprint, read_fingerprints
from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.task import Task
from glyphgate.errors import DataError, SettingsError
from glyphgate.files import Example
from glyphgate.gate.parameters import CLOSED
from glyphgate_export.calibration.promise import DEFAULT_TOP_K, Targets
from glyphgate_export.training.data.corpus import Corpus, listed
from glyphgate_export.training.progress import Display


@dataclass(frozen=True)
class Predecessor:
    bundle: Bundle
    label_map: LabelMap

    def check_apart(self, out: Path) -> None:
        own = self.bundle.folder.resolve()
        for folder in out.resolve(), work_folder(out).resolve():
            if folder.is_relative_to(own) or own.is_relative_to(folder):
                raise SettingsError(
                    f"--out: writing {folder} would change the bundle of --replaces; choose a "
                    "folder beside it"
                )

    def check_rows(self, corpus: Corpus, is_held_out: bool, display: Display) -> None:
        """Says before the training what would spoil the comparison after it."""
        if corpus.task.multi_label and not self.bundle.manifest.multi_label:
            display.warn(f"unlike {self.bundle.folder}, the new bundle gives a text several labels")
        if lost := [label for label in self.task.labels if label not in corpus.labels]:
            display.warn(
                f"no row has {listed(lost)}, so the new bundle will lack that and fail the "
                "comparison; add the earlier files too, or merge it into another with --map"
            )
        if is_held_out and not unlearnt(corpus.dev, corpus.fingerprints):
            raise DataError(
                f"{self.bundle.folder} or the new model learns from every dev row, so none is left "
                "for the promise and the comparison; label a sample of newer texts"
            )

    @property
    def task(self) -> Task:
        """With the new names."""
        return self.label_map.task(self.bundle.manifest.task)

    def targets(self, labels: Sequence[str]) -> Targets:
        """A merged label takes the strictest target of its parts."""
        old, by_label = Targets.of(self.bundle.manifest.gate), dict[str, float]()
        for label in self.bundle.manifest.labels:
            if (new := self.label_map(label)) in labels:
                by_label[new] = min(old.by_label.get(label, old.overall), by_label.get(new, 1))
        own = {new: by_label[new] for new in self.label_map.each(old.by_label) if new in labels}
        return Targets(old.overall, own, old.top_k if old.top_k < len(labels) else DEFAULT_TOP_K)

    @property
    def aggregation(self) -> str:
        label = self.bundle.manifest.windows.aggregation.partition(":")[2]
        return f"any:{self.label_map(label)}" if label else "mean"

    @property
    def accepts_without_promise(self) -> bool:
        gate = self.bundle.manifest.gate
        return gate.promised_error is None and gate.threshold < CLOSED

    @property
    def has_expert(self) -> bool:
        """A pretrained model that was served on its own goes on as the expert."""
        return bool(self.bundle.manifest.expert or self.bundle.manifest.pretrained)

    @cached_property
    def learnt(self) -> set[str]:
        return read_fingerprints(self.bundle.folder)

    @property
    def is_cross_validated(self) -> bool:
        return bool(self.bundle.manifest.training.get("cross_validated"))

    def can_be_rebuilt(self, rows: int) -> bool:
        """Whether so many rows can give all that it knows, so that its weights are not needed."""
        has_all = rows >= self.bundle.manifest.training.get("rows", math.inf)
        return has_all and (self.is_cross_validated or "from" in self._top)

    def start_again(self, corpus: Corpus, is_cross_validated: bool) -> str | None:
        """The model that its pretrained rung started from, if that rung is to be made anew."""
        is_stale = is_cross_validated or self._top.get("frozen") or not self.knows(corpus.task)
        rows = len(corpus.train) + len(corpus.dev) * (not is_cross_validated)
        start = self._top.get("from") or self.bundle.manifest.training.get("teacher")
        return start if is_stale and self.can_be_rebuilt(rows) else None

    def has_distilled(self, task: Task) -> bool:
        """Whether its encoder and lexicon have these labels, and learnt from no labelled row."""
        own = self.bundle.manifest
        is_same = own.task == task and self.label_map.each(own.labels) == tuple(own.labels)
        return is_same and bool(own.training.get("distilled")) and not own.pretrained

    def checked_plain_rows(self, plain: Sequence[Example]) -> bool:
        """Whether rows from outside any queue carried its promise."""
        if (recorded := self.bundle.manifest.training.get("checks_plain_rows")) is not None:
            return bool(recorded)
        return bool(self.learnt and unlearnt(plain, self.learnt))  # it held those out

    @cached_property
    def _top(self) -> dict[str, Any]:
        """How its highest rung was trained."""
        return (self.bundle.open_expert() or self.bundle).manifest.training

    def knows(self, task: Task) -> bool:
        """Whether it has just these labels, under whatever names."""
        old = self.bundle.manifest
        names = sorted(map(self.label_map, old.labels))
        return names == sorted(task.labels) and old.multi_label == task.multi_label


def work_folder(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.work")


def unlearnt(rows: Sequence[Example], learnt: Set[str]) -> list[int]:
    """The places of the rows that are not among these fingerprints."""
    return [at for at, row in enumerate(rows) if fingerprint(row.text) not in learnt]
