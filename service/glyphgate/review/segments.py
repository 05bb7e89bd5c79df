"""One writer's files in a folder that other workers and replicas may share."""

import json
import os
import secrets
import time
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path

from glyphgate.errors import SettingsError
from glyphgate.files.output import replacing
from glyphgate.review.clock import DAY, LEAP, Clock
from glyphgate.review.records import CLOCK_FILE, FILES

_SEGMENTS, _LARGEST_SEGMENT = 16, 64 * 2**20
_CLOCK_VERSION = 1


def create_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"--journal {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SettingsError(f"--journal {folder}: this user may not write there")


def expire(folder: Path, kept_seconds: float, wall: float, elapsed: float) -> None:
    """Deletes the files whose last record is too old. `Clock.advanced` explains the rest."""
    if not folder.is_dir():
        return
    files, path = _files(folder), folder / CLOCK_FILE
    try:
        stored = json.loads(path.read_bytes())
        clock, seen = Clock(float(stored["now"]), float(stored["doubted"])), float(stored["wall"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        seen = max([folder.stat().st_ctime, *(changed for changed, _, _ in files)])
        clock = Clock(seen)
    was_behind, clock = seen < clock.now - LEAP, clock.advanced(wall, elapsed)
    for changed, _, file in files:
        with suppress(FileNotFoundError):
            if was_behind and abs(changed - seen) < LEAP:  # it only looks old
                os.utime(file, (clock.now, clock.now))
            elif changed < min(clock.now, wall) - kept_seconds:
                file.unlink()
    with replacing(path) as stream:
        json.dump({"format_version": _CLOCK_VERSION, "wall": wall, **clock._asdict()}, stream)


def _files(folder: Path) -> list[tuple[float, int, Path]]:
    """Each with the time of its last record and its size, the oldest first."""
    found = []
    for path in folder.glob(FILES):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


class Segments:
    """Before starting a file, it deletes the oldest ones to leave room for one for each writer."""

    def __init__(self, folder: Path, limit: int, writers: int, span: float = DAY) -> None:
        """A file takes records for `span` seconds, so that new ones never keep old ones alive."""
        self._folder, self._span, self._started_at = folder, span, 0.0
        self.size = min(limit // (_SEGMENTS * writers), _LARGEST_SEGMENT)
        self._kept = limit - writers * self.size
        self._file: FileIO | None = None
        self._headings: set[bytes] = set()

    def append(self, content: bytes, heading: bytes = b"") -> None:
        """Writes all of it or, as on a full disk, none. Each file gets a `heading` once."""
        file = self._file_with_room(len(heading) + len(content))
        left, start = content if heading in self._headings else heading + content, file.tell()
        try:
            while left:
                left = left[file.write(left) :]
        except OSError:
            file.truncate(file.seek(start))
            raise
        self._headings.add(heading)

    def _file_with_room(self, size: int) -> FileIO:
        if file := self._file:
            has_room = (
                file.tell() + size <= self.size and time.time() < self._started_at + self._span
            )
            # Another writer or a person may have deleted it.
            if has_room and os.fstat(file.fileno()).st_nlink:
                return file
            file.close()
        self._file, self._headings, self._started_at = None, set(), time.time()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._prune(self._kept - max(size - self.size, 0))
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path = self._folder / FILES.replace("*", f"{stamp}-{secrets.token_hex(4)}")
        self._file = FileIO(path, "x", opener=partial(os.open, mode=0o600))
        return self._file

    def _prune(self, most: int) -> None:
        found = _files(self._folder)
        total = sum(size for _, size, _ in found)
        for _, size, path in found:
            if total <= most:
                return
            path.unlink(missing_ok=True)
            total -= size
