"""Writes a bundle whole or not at all, and keeps what its users edit or add."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from glyphgate.bundle.fingerprints import FINGERPRINTS_FILE
from glyphgate.bundle.loading import (
    EXPERT_FOLDER,
    LEXICON_FILE,
    MANIFEST_FILE,
    RULES_FILE,
    read_manifest,
)
from glyphgate.errors import BundleError, ExportError
from glyphgate_export.folders import is_empty, previous, recover, replacing_folder

BACKUPS = {LEXICON_FILE: "lexicon.previous.tsv", RULES_FILE: "rules.previous.yaml"}


@contextmanager
def replacing(out: Path, report: Callable[[str], None] = lambda note: None) -> Iterator[Path]:
    """An empty folder for the bundle that takes the place of `out` if the block ends well."""
    recover(out, MANIFEST_FILE)
    owned = _generated_files(out)
    before = {name: _content(out / name) for name in (*BACKUPS, *BACKUPS.values())}
    backups = dict(BACKUPS)
    with replacing_folder(out, MANIFEST_FILE, owned, backups) as new:
        yield new
        for path in new.iterdir():  # such as the rules' word lists
            if path.name not in (*owned, MANIFEST_FILE) and path.suffix != ".md":
                backups.setdefault(path.name, previous(path).name)
        if _content(new / RULES_FILE) == before[RULES_FILE]:
            # The user's own file stays: it may be a link, or have been edited meanwhile.
            (new / RULES_FILE).unlink(missing_ok=True)
    for name, backup in BACKUPS.items():
        if _content(out / backup) not in (before[name], before[backup]):
            report(f"warning: {out / name} was edited during the export; the edit is in {backup}")


def check_replaceable(out: Path) -> None:
    """Refuses a folder that is no bundle, before the work that makes one."""
    recover(out, MANIFEST_FILE)
    _generated_files(out)


def _generated_files(out: Path) -> list[str]:
    if not out.exists() or (out.is_dir() and is_empty(out)):
        return []
    try:
        manifest = read_manifest(out)
    except BundleError as error:
        raise ExportError(
            f"{out}: exists and is not a bundle that export may replace; choose another --out"
        ) from error
    return [*manifest.checksums, FINGERPRINTS_FILE, *([EXPERT_FOLDER] if manifest.expert else [])]


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
