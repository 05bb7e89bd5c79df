"""Hashes of the training texts, by which `export` knows dev rows that the model has seen."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from glyphgate.text.files import Example
from glyphgate.text.normalize import normalize

FINGERPRINTS_FILE = "trained-on.txt"
_HEADER = "glyphgate fingerprints 1"


def write_fingerprints(folder: Path, rows: Iterable[Example]) -> None:
    lines = [_HEADER, *sorted(set(map(_fingerprint, rows)))]
    (folder / FINGERPRINTS_FILE).write_text("\n".join(lines) + "\n", encoding="ascii")


def count_seen(folder: Path, rows: Iterable[Example]) -> int:
    """0 where the source keeps no fingerprints, as a bundle does not."""
    path = folder / FINGERPRINTS_FILE
    known = set(path.read_bytes().split()) if path.is_file() else set()
    return sum(_fingerprint(row).encode() in known for row in rows)


def _fingerprint(row: Example) -> str:
    return hashlib.sha256(normalize(row.text).encode()).hexdigest()[:16]
