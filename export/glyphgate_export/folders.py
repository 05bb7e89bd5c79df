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
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from glyphgate.errors import DataError
from glyphgate.files.output import NO_ROOM, blaming, cleaning_up, not_moved
from glyphgate.files.recovery import DRAFT, LEAVING, LEFT, NEW, settle


@contextmanager
def replacing_folder(
    out: Path, marker: str, owned: Collection[str] = (), backups: Mapping[str, str] | None = None
) -> Iterator[Path]:
    """An empty folder, whose files take the place of their namesakes in `out` if all ends well.

    Readers know a whole folder by the file `marker`. Entries named in `owned` go even if nothing
    takes their place. An entry that `backups` names stays under its other name, if it is replaced
    by one that differs. All else in `out` stays, even if it changes meanwhile.
    """
    real = out.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    recover(out, marker)
    beside, inside = _drafts(real)
    draft = inside if real.exists() else beside
    with blaming(out, draft), _claimed(draft, real, marker):
        new = draft / NEW
        new.mkdir()
        yield new
        for path in new.rglob("*"):
            _sync(path)
        try:
            if real.exists():
                _move_out(real, draft, marker, _names(new) | set(owned), backups or {})
            else:
                new.rename(real)
        except OSError as error:
            if error.errno in NO_ROOM:  # the draft's room is needed to bring the old files back
                raise
            raise _keep(new, real, out, error) from error


def recover(out: Path, marker: str = "") -> None:
    """Makes `out` whole again after a killed replacement, and removes its draft."""
    for draft in _drafts(out.resolve()):
        with suppress(OSError):  # a reader may have no right to write there
            settle(draft, out.resolve(), marker)


def previous(path: Path) -> Path:
    """Where a file that users may edit is kept when it is replaced."""
    return path.with_name(f"{path.stem}.previous{path.suffix}")


def is_empty(folder: Path) -> bool:
    return not _names(folder) - {DRAFT}


def _drafts(out: Path) -> tuple[Path, Path]:
    return out.parent / f".{out.name[:50]}{DRAFT}", out / DRAFT


@contextmanager
def _claimed(draft: Path, out: Path, marker: str) -> Iterator[None]:
    """Locks the draft, and settles it however the block ends."""
    lock = FileLock(draft / "lock", timeout=0)
    with ExitStack() as stack:
        stack.callback(lock.release, force=True)
        stack.enter_context(cleaning_up(lambda: settle(draft, out, marker, lock.is_locked)))
        draft.mkdir(exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise DataError(f"{out}: another command is writing it; wait for that") from None
        yield


def _move_out(
    out: Path, draft: Path, marker: str, replaced: set[str], backups: Mapping[str, str]
) -> None:
    leaving, new = draft / LEAVING, draft / NEW
    leaving.mkdir()
    for name in sorted(replaced & _names(out), key=lambda name: name != marker):
        (out / name).rename(leaving / name)
    for name, backup in backups.items():
        old, fresh = leaving / name, new / name
        if not (fresh.exists() and _differ(old, fresh)):
            continue
        if old.is_dir() and not old.is_symlink():
            shutil.copytree(old, new / backup, symlinks=True)
        else:
            shutil.copy2(old, new / backup, follow_symlinks=False)
        if (out / backup).is_dir():  # a rename would not replace it
            (out / backup).rename(leaving / backup)
    leaving.rename(draft / LEFT)


def _keep(new: Path, out: Path, shown: Path, error: OSError) -> DataError:
    """Takes the finished files out of the draft, which is about to go."""
    kept = new.parent.with_name(f"{out.name[:50]}.finished-{os.getpid()}")
    shutil.move(new, kept)
    return not_moved(shown, kept, error)


def _differ(old: Path, new: Path) -> bool:
    """Whether `old`, a file or a folder, holds anything that `new` does not."""
    if old.is_dir():
        return any(_differ(inner, new / inner.name) for inner in old.iterdir())
    return old.is_file() and not (new.is_file() and filecmp.cmp(old, new, shallow=False))


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _sync(path: Path) -> None:
    if path.is_file():
        with path.open("rb+" if sys.platform == "win32" else "rb") as file:
            os.fsync(file.fileno())
