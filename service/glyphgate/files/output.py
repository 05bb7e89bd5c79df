"""Writes a user's file whole or not at all."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from types import FrameType
from typing import TextIO

from glyphgate.errors import DataError
from glyphgate.text.display import excerpt

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# Ctrl-C is not among them, as it raises an exception.
_FATAL_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_cleanups: list[Callable[[], None]] = []


def check_target(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuses a path that cannot take a result, before the work that makes the result."""
    if path.is_dir():
        raise DataError(f"{path}: is a folder; name a file to write")
    if not path.parent.is_dir():
        raise DataError(f"{path}: the folder {path.parent} does not exist")
    if path.is_file() and any(one.exists() and path.samefile(one) for one in _files(inputs)):
        raise DataError(f"{path}: is also the input, or part of it; name another file to write")


def _files(inputs: Sequence[Path]) -> Iterator[Path]:
    for source in inputs:
        yield source
        if source.is_dir():
            yield from source.rglob("*")
            yield from source.glob("*/*")  # a label's folder may be a link, which rglob skips


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text stream whose content takes the place of `path` only if the block ends well."""
    check_target(path)
    is_special = path.exists() and not path.is_file()  # a pipe or device must not be renamed over
    with (
        blaming(path),
        nullcontext(path) if is_special else drafting(path) as target,
        target.open("w", encoding=encoding, errors="backslashreplace", newline="") as stream,
    ):
        yield stream


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file beside `path` that takes its place only if the block ends well.

    Once it is finished it is never deleted, since it may have taken hours to make.
    """
    real, is_finished = path.resolve(), False
    draft = real.with_name(f".{real.name[:50]}.{os.getpid()}.part")
    with (
        blaming(path, draft),
        cleaning_up(lambda: None if is_finished else draft.unlink(missing_ok=True)),
    ):
        with draft.open("wb") as file:
            if real.exists():
                shutil.copymode(real, draft)
            yield draft
            os.fsync(file.fileno())
        try:
            draft.replace(real)
        except OSError as error:
            if is_finished := draft.exists():
                raise not_moved(path, draft, error) from error
            raise


def not_moved(target: object, kept: object, error: Exception) -> DataError:
    cause = getattr(error, "strerror", None) or excerpt(str(error), 300)
    return DataError(
        f"{target}: the finished output cannot be moved there ({cause}). It is kept as {kept}; "
        "move it yourself"
    )


@contextmanager
def blaming(path: Path, draft: Path | None = None) -> Iterator[None]:
    """Reports a full disk, or any fault of `draft`, as that of `path`.

    The system's own error names no file after a write, and the source after a copy.
    """
    try:
        yield
    except OSError as error:
        cause = f"{path}: cannot be written: {error.strerror}"
        if error.errno in NO_ROOM:
            raise DataError(f"{cause}; free some space, and repeat the command") from error
        if draft and Path(str(error.filename)).is_relative_to(draft):
            raise DataError(cause) from error
        raise


@contextmanager
def cleaning_up(cleanup: Callable[[], None]) -> Iterator[None]:
    """Runs `cleanup` after the block, or before a signal ends the process in the middle of it."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _FATAL_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, _clean_up_and_die))
        _cleanups.append(cleanup)
        stack.callback(_cleanups.remove, cleanup)
        stack.callback(cleanup)
        yield


def _clean_up_and_die(number: int, _: FrameType | None) -> None:
    for cleanup in reversed(_cleanups):
        with suppress(OSError):
            cleanup()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process survives a signal that it does not handle
