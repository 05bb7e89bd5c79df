"""From journals to a queue for reviewers: each text once, the most useful first."""

import gzip
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from glyphgate.errors import DataError
from glyphgate.files.table import listed, warn
from glyphgate.review.records import FILES, FORMAT_VERSION
from glyphgate.text.normalize import LATEST

_MOST_RECEIPTS = 100  # for one text; a cell must hold them
_TIME = attrgetter("time")


class _Versioned(BaseModel):
    format_version: int


class _Model(BaseModel):
    kind: Literal["model"]
    time: str
    model: str
    labels: list[str]
    multi_label: bool


class _Answer(BaseModel):
    kind: Literal["answer"]
    time: str
    model: str
    receipt: str
    text: str
    answer: list[str]
    confidence: float
    best: dict[str, float]
    reason: str
    evidence: list[str]


class _Feedback(BaseModel):
    kind: Literal["feedback"]
    time: str
    receipt: str
    labels: list[str]


_Record = _Model | _Answer | _Feedback
_RECORD: TypeAdapter[_Record] = TypeAdapter(Annotated[_Record, Field(discriminator="kind")])


@dataclass
class Item:
    latest: _Answer
    receipts: dict[str, bool] = field(default_factory=dict)
    """Each with whether it is an audit's."""
    labels: list[str] | None = None
    """From feedback that has already come."""

    @property
    def is_audit(self) -> bool:
        return any(self.receipts.values())

    @property
    def open_receipts(self) -> list[str]:
        audits = [receipt for receipt, is_audit in self.receipts.items() if is_audit]
        return audits[-_MOST_RECEIPTS:] or [self.latest.receipt]

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        """Audits come first, and not by confidence, so that any first few are a fair sample."""
        worth = 0.0 if self.is_audit else len(self.receipts) * (1 - self.latest.confidence)
        return (
            self.labels is not None,
            not self.is_audit,
            self.latest.reason == "unreadable",
            -worth,
        )


@dataclass
class Queue:
    labels: list[str]
    multi_label: bool
    items: list[Item]


def read_queue(paths: Sequence[Path], model: str | None) -> Queue:
    items: defaultdict[str, dict[str, Item]] = defaultdict(dict)
    models: dict[str, _Model] = {}
    feedback: list[_Feedback] = []
    for record in chain.from_iterable(map(_records, _files(paths))):
        if isinstance(record, _Feedback):
            feedback.append(record)
        elif isinstance(record, _Model):
            models[record.model] = max(models.get(record.model, record), record, key=_TIME)
        else:
            item = items[record.model].setdefault(LATEST.apply(record.text), Item(record))
            item.latest = max(item.latest, record, key=_TIME)
            item.receipts[record.receipt] = record.reason == "audit"
    name = _chosen(model, list(items))
    told = {one.receipt: one.labels for one in sorted(feedback, key=_TIME)}
    own = list(items[name].values())
    for item in own:
        item.labels = next(
            (told[receipt] for receipt in reversed(item.receipts) if receipt in told), None
        )
    known = models.get(name)
    labels = (
        known.labels if known else sorted({label for item in own for label in item.latest.best})
    )
    return Queue(labels, bool(known and known.multi_label), sorted(own, key=lambda item: item.rank))


def _chosen(model: str | None, names: list[str]) -> str:
    if not names:
        raise DataError(
            "the journal holds no answers yet; it keeps the doubtful and the audited ones"
        )
    if model in names or (model is None and len(names) == 1):
        return model or names[0]
    raise DataError(f"the journal holds answers of {listed(names)}; choose one with --model-name")


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        yield from (
            sorted([*path.rglob(FILES), *path.rglob(f"{FILES}.gz")]) if path.is_dir() else [path]
        )


def _records(path: Path) -> Iterator[_Record]:
    good = bad = 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for raw in file:
                if not (line := raw.removeprefix(b"\xef\xbb\xbf").strip()):
                    continue
                try:
                    if _Versioned.model_validate_json(line).format_version > FORMAT_VERSION:
                        raise DataError(f"{path}: written by a later release; upgrade glyphgate")
                    yield _RECORD.validate_json(line)
                    good += 1
                except ValidationError:
                    bad += 1
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path}: is cut short or damaged ({error}); copy it again") from error
    if bad > 1 and not good:
        raise DataError(f"{path}: not a journal in UTF-8, as `serve --journal` writes one")
    if bad:
        warn(f"{path}: left out lines that are cut short or damaged: {bad:,}")
