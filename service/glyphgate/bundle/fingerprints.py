"""Hashes of the texts that a model or its lexicon learnt from, to keep them out of evaluations."""

import hashlib
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from glyphgate.errors import BundleError
from glyphgate.files.output import replacing
from glyphgate.files.table import warn
from glyphgate.text.normalize import normalize

FINGERPRINTS_FILE = "trained-on.txt"
_HEADER = "glyphgate fingerprints 1"


def fingerprint(text: str) -> str:
    """The same for every model, so that rows which an earlier one learnt are still known."""
    return hashlib.sha256(normalize(text).encode()).hexdigest()[:16]


def count_seen(known: Set[str], texts: Iterable[str]) -> int:
    return sum(fingerprint(text) in known for text in texts)


def warn_of_seen(bundle: Path, texts: Sequence[str]) -> None:
    if seen := count_seen(read_fingerprints(bundle), texts):
        warn(
            f"{bundle} was trained on {seen:,} of these {len(texts):,} rows, so its figures "
            "are too good"
        )


def write_fingerprints(folder: Path, known: Set[str], name: str = FINGERPRINTS_FILE) -> None:
    with replacing(folder / name) as stream:
        stream.write("\n".join([_HEADER, *sorted(known)]) + "\n")


def read_fingerprints(folder: Path, name: str = FINGERPRINTS_FILE) -> set[str]:
    """Empty if the folder has no such file, as in a bundle of format 1."""
    path = folder / name
    if not path.is_file():
        return set()
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if lines[:1] != [_HEADER]:
        raise BundleError(
            f"{path} is damaged or from a later release; upgrade glyphgate, or delete the file "
            "to go on without the check for rows that were trained on"
        )
    return set(lines[1:])


def beside(lexicon: Path) -> str:
    """The name of the file that `glyphgate lexicon` writes next to a lexicon."""
    return f"{lexicon.stem}.{FINGERPRINTS_FILE}"
