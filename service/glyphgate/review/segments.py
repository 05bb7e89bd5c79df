"""One writer's files in a folder that other workers and replicas may share."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from glyphgate.errors import SettingsError
from glyphgate.review.records import FILES

_SEGMENTS, _LARGEST_SEGMENT = 16, 64 * 2**20


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"--journal {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SettingsError(f"--journal {folder}: this user may not write there")


class Segments:
    """Before it starts a file, it deletes the folder's oldest to make room for all writers' own."""

    def __init__(self, folder: Path, limit: int, writers: int) -> None:
        self._folder = folder
        self.size = min(limit // (_SEGMENTS * writers), _LARGEST_SEGMENT)
        self._kept = limit - writers * self.size
        self._file: int | None = None
        self._written = 0

    def has_room(self, size: int) -> bool:
        """In the open file, which another writer or a person may have deleted."""
        if self._file is None or self._written + size > self.size:
            return False
        return os.fstat(self._file).st_nlink > 0

    def start(self, size: int) -> None:
        """Opens a new file, for at least `size` bytes."""
        self.close()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._prune(self._kept - max(size - self.size, 0))
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path = self._folder / FILES.replace("*", f"{stamp}-{secrets.token_hex(4)}")
        self._file, self._written = (
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600),
            0,
        )

    def write(self, content: bytes) -> None:
        """All of it or, as on a full disk, none."""
        assert self._file is not None
        try:
            left = memoryview(content)
            while left:
                left = left[os.write(self._file, left) :]
        except OSError:
            os.ftruncate(self._file, self._written)
            raise
        self._written += len(content)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            os.close(file)

    def _prune(self, most: int) -> None:
        found = []
        for path in self._folder.glob(FILES):
            with suppress(FileNotFoundError):
                status = path.stat()
                found.append((status.st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in found)
        for _, size, path in sorted(found):
            if total <= most:
                return
            path.unlink(missing_ok=True)
            total -= size
