"""Reads the journal's records, of any format, one at a time."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from glyphgate.errors import DataError
from glyphgate.files.table import warn
from glyphgate.review.receipt import SERIAL_LENGTH
from glyphgate.review.records import CLOCK_FILE, FILES, FORMAT_VERSION, LEDGER_FILE


class _Versioned(BaseModel):
    format_version: int


class _Readable(BaseModel):
    format_version: int = Field(le=FORMAT_VERSION)


class ModelRecord(_Readable):
    kind: Literal["model"]
    time: AwareDatetime
    model: str
    labels: list[str]
    multi_label: bool


class AnswerRecord(_Readable):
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
    # These two are from format 3 on.
    id: str = ""
    branch: str = ""
    """Only of an answer that needs review."""


class FeedbackRecord(_Readable):
    kind: Literal["feedback"]
    time: AwareDatetime
    receipt: str
    labels: list[str]


_Record = ModelRecord | AnswerRecord | FeedbackRecord
_RECORD: TypeAdapter[_Record] = TypeAdapter(Annotated[_Record, Field(discriminator="kind")])


def read_records(paths: Sequence[Path]) -> Iterator[tuple[_Record, bytes]]:
    """Each record with its line, from folders and files."""
    for path in paths:
        if path.is_dir():
            for file in sorted([*path.rglob(FILES), *path.rglob(f"{FILES}.gz")]):
                with suppress(FileNotFoundError):  # a server has deleted its oldest meanwhile
                    yield from _records(file)
        elif not path.name.startswith((LEDGER_FILE, CLOCK_FILE)):  # which `journal/*` may name
            yield from _records(path)


def _records(path: Path) -> Iterator[tuple[_Record, bytes]]:
    good = bad = 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for raw in file:
                if not (line := raw.removeprefix(b"\xef\xbb\xbf").strip()):
                    continue
                try:
                    yield _RECORD.validate_json(line), line
                    good += 1
                except ValidationError:
                    _refuse_later_format(path, line)
                    bad += 1
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path}: is cut short or damaged ({error}); copy it again") from error
    if bad > 1 and not good:
        raise DataError(f"{path}: not a journal in UTF-8, as `serve --journal` writes one")
    if bad:
        warn(f"{path}: left out lines that are cut short or damaged: {bad:,}")


def _refuse_later_format(path: Path, line: bytes) -> None:
    with suppress(ValidationError):
        if _Versioned.model_validate_json(line).format_version > FORMAT_VERSION:
            raise DataError(f"{path}: written by a later release; upgrade glyphgate")
