"""Replaces what `train` or `export` wrote in a folder, all of it or none, and nothing else.

The new files are written to a draft, and then renamed into the folder one by one. Renaming the
whole folder would take the user's own files away with it, and fails on a mount point. Readers know
a whole folder by one file, which leaves first and comes last, so a mix of old and new never passes
for a model. `recover` finishes what a kill left half done.
"""

import filecmp
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from glyphgate.errors import DataError
from glyphgate.files.output import blaming, cleaning_up

_DRAFT = ".glyphgate-draft"
# A draft's folders: the new files, the old ones while they move out, and those once all are out.
_NEW, _LEAVING, _LEFT = "new", "leaving", "left"


@contextmanager
def replacing_folder(
    out: Path, marker: str, owned: Collection[str] = (), backups: Mapping[str, str] | None = None
) -> Iterator[Path]:
    """An empty folder, whose files take the place of their namesakes in `out` if all ends well.

    Readers know a whole folder by the file `marker`. Entries named in `owned` go even if nothing
    takes their place. A file that `backups` names stays under its other name, if it is replaced
    by one that differs. All else in `out` stays, even if it changes meanwhile.
    """
    real = out.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    recover(out, marker)
    beside, inside = _drafts(real)
    draft = inside if real.exists() else beside
    with blaming(out, draft), _claimed(draft, real, marker):
        new = draft / _NEW
        new.mkdir()
        yield new
        for path in new.rglob("*"):
            _sync(path)
        if real.exists():
            _move_out(real, draft, marker, _names(new) | set(owned), backups or {})
        else:
            new.rename(real)


def recover(out: Path, marker: str = "") -> None:
    """Makes `out` whole again after a killed replacement, and removes its draft."""
    for draft in _drafts(out.resolve()):
        with suppress(OSError):  # a reader may have no right to write there
            _settle(draft, out.resolve(), marker)


def is_empty(folder: Path) -> bool:
    return not _names(folder) - {_DRAFT}


def _drafts(out: Path) -> tuple[Path, Path]:
    return out.parent / f".{out.name[:50]}{_DRAFT}", out / _DRAFT


@contextmanager
def _claimed(draft: Path, out: Path, marker: str) -> Iterator[None]:
    """Locks the draft, and settles it however the block ends."""
    lock = FileLock(draft / "lock", timeout=0)
    with ExitStack() as stack:
        stack.callback(lock.release, force=True)
        stack.enter_context(cleaning_up(lambda: _settle(draft, out, marker, lock.is_locked)))
        draft.mkdir(exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise DataError(f"{out}: another command is writing it; wait for that") from None
        yield


def _move_out(
    out: Path, draft: Path, marker: str, replaced: set[str], backups: Mapping[str, str]
) -> None:
    leaving, new = draft / _LEAVING, draft / _NEW
    leaving.mkdir()
    for name in sorted(replaced & _names(out), key=lambda name: name != marker):
        (out / name).rename(leaving / name)
    for name, backup in backups.items():
        old, fresh = leaving / name, new / name
        if old.is_file() and fresh.is_file() and not filecmp.cmp(old, fresh, shallow=False):
            shutil.copy2(old, new / backup, follow_symlinks=False)
    leaving.rename(draft / _LEFT)


def _settle(draft: Path, out: Path, marker: str, is_claimed: bool = False) -> None:
    """Brings the new files in if all the old ones have left, or else the old ones back."""
    if not draft.is_dir() or draft.is_symlink():
        return
    lock = nullcontext() if is_claimed else FileLock(draft / "lock", timeout=0)
    with suppress(Timeout), lock:  # another process may be at work in it
        source = draft / (_NEW if (draft / _LEFT).exists() else _LEAVING)
        if source.is_dir() and not source.is_symlink() and out.is_dir():
            for name in sorted(_names(source), key=lambda name: name == marker):
                (source / name).replace(out / name)
        shutil.rmtree(draft, ignore_errors=True)


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _sync(path: Path) -> None:
    if path.is_file():
        with path.open("rb+" if sys.platform == "win32" else "rb") as file:
            os.fsync(file.fileno())
