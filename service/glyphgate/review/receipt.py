"""What was answered, in a form that any replica can read back. It holds nothing of the text.

A receipt is a head, which like answers share, and random digits, which tell them apart. The head
holds names only as checksums, so it is short, and cannot bring a new name into a metric.
"""

import base64
import os
import re
import struct
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.errors import InvalidInput

FORMAT_VERSION = 2
"""It adds the audit of a branch. Other receipts are written in version 1, so that every replica
can read them during an upgrade."""
_BRANCH_AUDIT = 2
SERIAL_LENGTH = 16
_FIELDS = struct.Struct("<BBIIII")
_SHAPE = re.compile(rf"([\w-]{{28}})([0-9a-f]{{{SERIAL_LENGTH}}})", re.ASCII)
_DRAW = re.compile(r"draw1_(\d{1,12}\.\d{3})_(\d{1,12}\.\d{3})_([0-9a-f]{15})", re.ASCII)
_CHECK_BYTES = 3


class Receipt(NamedTuple):
    audit: bool
    model: int
    version: int
    label: int
    """The answer's first label, or the branch that is audited."""
    labels: int
    audits_branch: bool = False

    @classmethod
    def read(cls, text: str) -> "Receipt":
        shaped = _SHAPE.fullmatch(text.strip())
        content = base64.urlsafe_b64decode(shaped[1]) if shaped else b""
        if not shaped or _checked(content[:-_CHECK_BYTES]) != content:
            raise InvalidInput("the receipt is malformed; send it exactly as the answer gave it")
        version, audit, *names = _FIELDS.unpack_from(content)
        if version > FORMAT_VERSION:
            raise InvalidInput("the receipt is from a later release; upgrade this server")
        model, model_version, label, labels = names
        return cls(bool(audit), model, model_version, label, labels, audit == _BRANCH_AUDIT)


class Audit(NamedTuple):
    """An answer that was drawn to be checked, as the ledger keeps it."""

    receipt: str
    model: str
    version: str
    label: str
    score: float
    """What the gate compared with its threshold."""
    time: float
    text_key: int
    """A short checksum of the text, which tells its repeats."""
    rule: str = ""
    """The rule that settled it, if one did."""


class Verdict(NamedTuple):
    receipt: str
    wrong: bool
    model: str = ""
    draw: str = ""
    new_labels: tuple[str, ...] = ()
    """Those of the true labels that the model lacks."""
    only_branch_right: bool = False
    """It corrects the answer's label, to another in the audited branch."""


class Draw(NamedTuple):
    """Names the audits in a queue: all of a period whose lot is at most `last_lot`.

    Each row to label carries it, so the server knows of rows that a reviewer deletes or skips.
    """

    since: float
    until: float
    last_lot: int

    def __str__(self) -> str:
        return f"draw1_{self.since:.3f}_{self.until:.3f}_{self.last_lot:015x}"

    @classmethod
    def read(cls, text: str) -> "Draw":
        if not (shaped := _DRAW.fullmatch(text.strip())):
            raise InvalidInput("the draw is malformed; send it exactly as the queue has it")
        return cls(float(shaped[1]), float(shaped[2]), int(shaped[3], 16))


def lot_of(receipt: str) -> int:
    """A uniform random number that fits SQL's integers. The lowest lots are a uniform sample."""
    return int(receipt[-SERIAL_LENGTH:-1], 16)


def checksum(name: str) -> int:
    return zlib.crc32(name.encode())


def set_checksum(labels: Iterable[str]) -> int:
    return checksum("\0".join(sorted(set(labels))))


@lru_cache(4096)
def head(model: str, version: str, labels: tuple[str, ...], audit: bool, branch: str = "") -> str:
    """With a `branch`, the audit is of that."""
    names = map(checksum, (model, version, branch or (labels[0] if labels else "")))
    kind = (FORMAT_VERSION, _BRANCH_AUDIT) if branch else (1, audit)
    fields = _FIELDS.pack(*kind, *names, set_checksum(labels))
    return base64.urlsafe_b64encode(_checked(fields)).decode()


def serials(count: int) -> NDArray[np.bytes_]:
    digits = os.urandom(count * SERIAL_LENGTH // 2).hex().encode()
    return np.frombuffer(digits, f"S{SERIAL_LENGTH}")


def _checked(fields: bytes) -> bytes:
    return fields + zlib.crc32(fields).to_bytes(4, "little")[:_CHECK_BYTES]
