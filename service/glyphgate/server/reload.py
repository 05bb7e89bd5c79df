"""Notices that files changed, and applies them only if they all load."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from glyphgate.errors import GlyphgateError
from glyphgate.server.telemetry.counting import RELOADS
from glyphgate.server.telemetry.store import MetricStore

log = logging.getLogger(__name__)

Stamps = dict[str, dict[Path, tuple[int, ...]]]
Apply = Callable[[Any], Awaitable[None]]
"""Activates what a watch has loaded."""
RETRY_SECONDS = 60.0  # a load can fail for a passing reason, such as a shortage of memory


class Watch:
    """Files that load together, by kind.

    `load` gets the kinds that changed, runs off the event loop, and changes nothing itself: it
    returns an update. It polls, because a swapped link sends no event to a watcher of the file,
    and network volumes send none at all.
    """

    def __init__(
        self, files: Callable[[], Mapping[str, Iterable[Path]]], load: Callable[[set[str]], object]
    ) -> None:
        self._files, self._load = files, load
        self._active = self._seen = self._tried = self._stamps()
        self.kinds = list(self._active)
        self.failing: set[str] = set()
        self._retry_at = 0.0

    async def start(self, apply: Apply) -> None:
        """Loads the files for the first time. Unlike a reload, it raises if that fails."""
        began = time.time_ns()
        await apply(self._load(set(self.kinds)))
        self._track_word_lists(self._stamps(), began)

    async def poll(self, apply: Apply, counts: MetricStore, asked: bool = False) -> None:
        """With `asked`, as after SIGHUP, it loads at once and retries a refused update."""
        before, self._seen = self._seen, await asyncio.to_thread(self._stamps)
        stamps = self._seen
        is_due = self.failing and time.monotonic() >= self._retry_at
        if not asked and (stamps != before or (stamps == self._tried and not is_due)):
            return  # being written, or not new
        changed = {kind for kind in stamps if stamps[kind] != self._active[kind]}
        new = {kind for kind in changed if stamps[kind] != self._tried.get(kind)}
        self._tried = stamps
        self.failing &= changed  # a refused update may have been taken back
        if changed:
            await self._reload(changed, stamps, apply, counts)
        if new and new < self.failing:  # an older, refused update must not hold this one back
            await self._reload(new, stamps, apply, counts)
        self._retry_at = time.monotonic() + RETRY_SECONDS

    async def _reload(
        self, changed: set[str], stamps: Stamps, apply: Apply, counts: MetricStore
    ) -> None:
        began = time.time_ns()
        try:
            update = await asyncio.to_thread(self._load, changed)
            if await asyncio.to_thread(self._stamps) != stamps:
                self._tried = {}  # what was loaded may mix two updates
                return
            await apply(update)
        except Exception as error:
            self.failing |= changed
            is_clear = isinstance(error, GlyphgateError | OSError)
            fields = {"kinds": sorted(changed), "cause": str(error)}
            log.error("reload refused", extra=fields, exc_info=not is_clear)
        else:
            self.failing -= changed
            self._active = self._active | {kind: stamps[kind] for kind in changed}
            self._track_word_lists(await asyncio.to_thread(self._stamps), began)
            log.info("reloaded", extra={"kinds": sorted(changed)})
        for kind in changed:
            counts.add(RELOADS, 1, kind, "failed" if kind in self.failing else "ok")

    def _track_word_lists(self, stamps: Stamps, loaded_at: int) -> None:
        """Rules name their word lists, so a load can change which of their files are watched."""
        if old := self._active.get("rules"):
            settled = {path: at for path, at in stamps["rules"].items() if at[-1] < loaded_at}
            kept = {path: at for path, at in old.items() if path in stamps["rules"]}
            self._active = self._active | {"rules": settled | kept}

    def _stamps(self) -> Stamps:
        return {kind: {p: _stamp(p) for p in paths} for kind, paths in self._files().items()}


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        found = path.stat()
    except OSError as error:
        return error.errno or 0, os.path.islink(path)  # noqa: PTH114 (it never raises)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


async def keep_reloading(
    groups: Sequence[Sequence[Watch]],
    apply: Apply,
    interval: float,
    asked: asyncio.Event,
    counts: MetricStore,
) -> None:
    """Polls every `interval` seconds, unless that is 0, and whenever `asked` is set.

    Each group has its own loop, so that a model which is slow to load holds up no revocation.
    """
    events = [asyncio.Event() for _ in groups]

    async def pass_on() -> None:
        while await asked.wait():
            log.info("looking for changed files")
            asked.clear()
            for event in events:
                event.set()

    async def look(watches: Sequence[Watch], asked: asyncio.Event) -> None:
        for kind in {kind for watch in watches for kind in watch.kinds}:
            counts.add(RELOADS, 0, kind, "ok")
            counts.add(RELOADS, 0, kind, "failed")
        while True:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(asked.wait(), interval or None)
            was_asked = asked.is_set()
            asked.clear()
            for watch in watches:
                await watch.poll(apply, counts, was_asked)

    await asyncio.gather(pass_on(), *map(look, groups, events))
