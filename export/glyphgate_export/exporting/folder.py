"""Writes a bundle whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glyphgate.bundle import LEXICON_FILE, MANIFEST_FILE, read_manifest
from glyphgate.errors import BundleError, ExportError
from glyphgate_export.exporting.card import CARD_FILE

PREVIOUS_LEXICON = "lexicon.previous.tsv"


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A folder that takes the place of `out` if the block ends well.

    It starts with what users added to a bundle that stands there, such as their rules.
    """
    generated = _generated_files(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        new, old = Path(scratch) / "new", Path(scratch) / "old"
        if out.exists():
            shutil.copytree(
                out, new, symlinks=True, ignore=lambda at, _: generated if Path(at) == out else []
            )
        new.mkdir(exist_ok=True)
        yield new
        edited = out / LEXICON_FILE
        if edited.exists() and edited.read_bytes() != (new / LEXICON_FILE).read_bytes():
            (new / PREVIOUS_LEXICON).unlink(missing_ok=True)
            shutil.copyfile(edited, new / PREVIOUS_LEXICON)
        try:
            if out.exists():
                out.rename(old)
            new.rename(out)
        finally:
            if not out.exists() and old.exists():
                old.rename(out)


def _generated_files(out: Path) -> list[str]:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    try:
        return [*read_manifest(out).checksums, MANIFEST_FILE, CARD_FILE, LEXICON_FILE]
    except BundleError as error:
        raise ExportError(
            f"{out}: exists and is not a bundle that export may replace; choose another --out"
        ) from error
