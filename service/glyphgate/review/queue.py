"""From journals to a queue for reviewers: a uniform sample, then the most useful texts."""

import gzip
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from glyphgate.errors import DataError
from glyphgate.files.table import listed, warn
from glyphgate.review.receipt import SERIAL_LENGTH, Draw, lot_of
from glyphgate.review.records import FILES, FORMAT_VERSION, LEDGER_FILE
from glyphgate.text.normalize import LATEST

_TIME = attrgetter("time")
# The ledger reads the clock just before the journal, which rounds its times down.
_EARLIER, _LATER = 1.0, 0.002


class _Versioned(BaseModel):
    format_version: int


class _Model(BaseModel):
    kind: Literal["model"]
    time: AwareDatetime
    model: str
    labels: list[str]
    multi_label: bool


class _Answer(BaseModel):
    kind: Literal["answer"]
    time: AwareDatetime
    model: str
    version: str
    receipt: str = Field(pattern=f"[0-9a-f]{{{SERIAL_LENGTH}}}$")
    text: str
    answer: list[str]
    confidence: float
    best: dict[str, float]
    reason: str
    evidence: list[str]
    # Format 1 has neither. It tells an audit by its reason, and keeps no sample of all traffic.
    audit: bool = False
    sampled: bool = False


class _Feedback(BaseModel):
    kind: Literal["feedback"]
    time: AwareDatetime
    receipt: str
    labels: list[str]


_Record = _Model | _Answer | _Feedback
_RECORD: TypeAdapter[_Record] = TypeAdapter(Annotated[_Record, Field(discriminator="kind")])


class _Occurrence(NamedTuple):
    time: datetime
    version: str
    audit: bool
    sampled: bool


@dataclass(eq=False)
class Item:
    latest: _Answer
    occurrences: dict[str, _Occurrence] = field(default_factory=dict)
    """By receipt."""
    labels: list[str] | None = None
    """From feedback that has already come."""
    audits: list[str] = field(default_factory=list)
    """The receipts of those that the queue hands out."""
    is_dev: bool = False

    @property
    def rank(self) -> tuple[bool, bool, float]:
        worth = len(self.occurrences) * (1 - self.latest.confidence)
        return self.labels is not None, self.latest.reason == "unreadable", -worth


@dataclass
class Queue:
    labels: list[str]
    multi_label: bool
    items: list[Item]
    draw: Draw | None


def read_queue(paths: Sequence[Path], model: str | None, limit: int | None = None) -> Queue:
    """`limit` is on the texts to label. The sample keeps those that feedback has labelled."""
    items: defaultdict[str, dict[str, Item]] = defaultdict(dict)
    models: dict[str, _Model] = {}
    feedback: dict[str, _Feedback] = {}
    for record in chain.from_iterable(map(_records, _files(paths))):
        if isinstance(record, _Feedback):
            feedback[record.receipt] = max(record, feedback.get(record.receipt, record), key=_TIME)
        elif isinstance(record, _Model):
            models[record.model] = max(record, models.get(record.model, record), key=_TIME)
        else:
            item = items[record.model].setdefault(LATEST.apply(record.text), Item(record))
            item.latest = max(item.latest, record, key=_TIME)
            item.occurrences[record.receipt] = _Occurrence(
                record.time,
                record.version,
                record.audit or record.reason == "audit",
                record.sampled,
            )
    name = _chosen(model, list(items))
    own, known = list(items[name].values()), models.get(name)
    for item in own:
        if told := [feedback[receipt] for receipt in item.occurrences if receipt in feedback]:
            item.labels = max(told, key=_TIME).labels
    sample, room, draw = _draw(own, limit or len(own))
    rest = sorted((item for item in own if item not in sample), key=attrgetter("rank"))
    return Queue(
        known.labels if known else sorted({label for item in own for label in item.latest.best}),
        bool(known and known.multi_label),
        sorted([*sample, *rest[:room]], key=lambda item: item.labels is not None),
        draw,
    )


def _draw(items: Sequence[Item], room: int) -> tuple[dict[Item, None], int, Draw | None]:
    """Takes sampled answers by lot until their texts fill the room, and gives the room left.

    Answers are drawn, not texts, so that a text weighs as much as it does in the traffic.
    """
    everything = [one for item in items for one in item.occurrences.values()]
    retired = _retired(everything)
    lots = sorted(
        (
            (one.version in retired, lot_of(receipt), receipt, item)
            for item in items
            for receipt, one in item.occurrences.items()
            if one.audit or one.sampled
        ),
        key=lambda entry: entry[:2],
    )
    sample: dict[Item, None] = {}
    last_lot = None
    for is_retired, lot, receipt, item in lots:
        if item not in sample and item.labels is None:
            if not room:
                break
            room -= 1
        sample[item], one = None, item.occurrences[receipt]
        item.audits += [receipt] * one.audit
        item.is_dev |= one.sampled
        last_lot = last_lot if is_retired else lot
    if last_lot is None:
        return sample, room, None
    since, until = (end(map(_TIME, everything)).timestamp() for end in (min, max))
    return sample, room, Draw(since - _EARLIER, until + _LATER, last_lot)


def _retired(occurrences: Sequence[_Occurrence]) -> set[str]:
    """The versions that gave no answer in the second half of the newest version's life.

    In a rollout two versions overlap for a while, and beside a canary they do for good.
    """
    in_order = sorted(occurrences, key=_TIME)
    newest = max({one.version: one.time for one in reversed(in_order)}.values())
    middle = newest + (in_order[-1].time - newest) / 2
    lasts = {one.version: one.time for one in in_order}
    return {version for version, last in lasts.items() if last < middle}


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
        if path.is_dir():
            yield from sorted([*path.rglob(FILES), *path.rglob(f"{FILES}.gz")])
        elif not path.name.startswith(LEDGER_FILE):  # which a shell's `journal/*` also names
            yield path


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
