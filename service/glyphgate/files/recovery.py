"""Finishes the replacement of a folder's files, which a kill may have left half done."""

import shutil
from contextlib import nullcontext, suppress
from pathlib import Path

DRAFT = ".glyphgate-draft"
# A draft's folders: the new files, the old ones while they move out, and those once all are out.
NEW, LEAVING, LEFT = "new", "leaving", "left"


def settle(draft: Path, out: Path, marker: str, is_claimed: bool = False) -> None:
    """Brings the new files in if all the old ones have left, or else the old ones back.

    Readers know a whole folder by the file `marker`, so it comes last.
    """
    if not draft.is_dir() or draft.is_symlink():
        return
    from filelock import FileLock, Timeout  # slow to import

    lock = nullcontext() if is_claimed else FileLock(draft / "lock", timeout=0)
    with suppress(Timeout), lock:  # another process may be at work in it
        source = draft / (NEW if (draft / LEFT).exists() else LEAVING)
        if source.is_dir() and not source.is_symlink() and out.is_dir():
            for path in sorted(source.iterdir(), key=lambda path: path.name == marker):
                path.replace(out / path.name)
        shutil.rmtree(draft, ignore_errors=True)


def is_whole(folder: Path, marker: str) -> bool:
    """For a reader, which first finishes any replacement that was killed between its renames."""
    if not (folder / marker).is_file():
        with suppress(OSError):  # it may have no right to write there
            if any((folder / DRAFT / name).exists() for name in (LEAVING, LEFT)):
                settle(folder / DRAFT, folder, marker)
    return (folder / marker).is_file()
