"""Notices that files changed, and takes them up only if they load whole."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from glyphgate.errors import GlyphgateError
from glyphgate.server.metrics import Metrics

log = logging.getLogger(__name__)

Stamp = list[tuple[object, ...]]
Commit = Callable[[], None]
RETRY_SECONDS = 60.0  # a load can fail for a passing reason, such as a shortage of memory


class Watch:
    """Files that load together, by kind. Make it before they are first read, so no change is lost.

    `load` gets the kinds that changed, runs off the event loop, and changes nothing itself: it
    returns what puts the update in force. It polls, because a swapped link sends no event to a
    watcher of the file, and network volumes send none at all.
    """

    def __init__(
        self, files: Callable[[], Mapping[str, Iterable[Path]]], load: Callable[[set[str]], Commit]
    ) -> None:
        self._files, self._load = files, load
        self._in_force = self._seen = self._tried = self._stamps()
        self.kinds = list(self._in_force)
        self.failing: set[str] = set()
        self._retry_at = 0.0

    async def poll(self, metrics: Metrics) -> None:
        before, self._seen = self._seen, await asyncio.to_thread(self._stamps)
        stamps = self._seen
        is_due = self.failing and time.monotonic() >= self._retry_at
        if stamps != before or (stamps == self._tried and not is_due):  # being written, or not new
            return
        changed = {kind for kind in stamps if stamps[kind] != self._in_force[kind]}
        new = {kind for kind in changed if stamps[kind] != self._tried.get(kind)}
        self._tried = stamps
        self.failing &= changed  # a refused update may have been taken back
        if changed:
            await self._take_up(changed, stamps, metrics)
        if new and new < self.failing:  # an older, refused update must not hold this one back
            await self._take_up(new, stamps, metrics)
        self._retry_at = time.monotonic() + RETRY_SECONDS

    async def _take_up(self, changed: set[str], stamps: dict[str, Stamp], metrics: Metrics) -> None:
        try:
            commit = await asyncio.to_thread(self._load, changed)
            if await asyncio.to_thread(self._stamps) != stamps:
                self._tried = {}  # what was loaded may mix two updates
                return
            commit()
        except Exception as error:
            self.failing |= changed
            is_clear = isinstance(error, GlyphgateError | OSError)
            fields = {"kinds": sorted(changed), "cause": str(error)}
            log.error("reload refused", extra=fields, exc_info=not is_clear)
        else:
            self.failing -= changed
            self._in_force = self._in_force | {kind: stamps[kind] for kind in changed}
            log.info("reloaded", extra={"kinds": sorted(changed)})
        for kind in changed:
            metrics.reloads.labels(kind, "failed" if kind in self.failing else "ok").inc()

    def _stamps(self) -> dict[str, Stamp]:
        return {kind: list(map(_stamp, paths)) for kind, paths in self._files().items()}


def _stamp(path: Path) -> tuple[object, ...]:
    try:
        found = path.stat()
    except OSError as error:
        return path, error.errno
    return path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


async def keep_reloading(watches: Sequence[Watch], interval: float, metrics: Metrics) -> None:
    kinds = {kind for watch in watches for kind in watch.kinds}
    for kind in kinds:
        metrics.reloads.labels(kind, "ok")
        metrics.reloads.labels(kind, "failed")
    while interval:
        for kind in kinds:
            metrics.reload_failing.labels(kind).set(any(kind in w.failing for w in watches))
        await asyncio.sleep(interval)
        for watch in watches:
            await watch.poll(metrics)
