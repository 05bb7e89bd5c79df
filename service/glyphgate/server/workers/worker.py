"""A worker: a front end in a process of its own, whose models run in the engine's process."""

import asyncio
import ctypes
import io
import os
import pickle
import signal
import socket
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from glyphgate.backends.heap import return_memory_after
from glyphgate.engine.runner import Drop, Outcome, Request
from glyphgate.review.receipt import Audit
from glyphgate.server.feedback import Feedback, FeedbackResult
from glyphgate.server.frontend import FrontEnd
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.activity import Activity
from glyphgate.server.telemetry.counting import CallCounts
from glyphgate.server.telemetry.logs import configure_logs
from glyphgate.server.telemetry.store import Counts
from glyphgate.server.workers.link import Link
from glyphgate.server.workers.packing import Packed, pack_request, unpack_outcome
from glyphgate.text.ragged import Indexes

_SET_PARENT_DEATH_SIGNAL = 1
_WATCH_SECONDS = 0.25
_request_ids = count()


@dataclass(eq=False)
class RemoteRunner:
    """A model in the engine's process."""

    worker: "Worker"
    number: int
    device: str
    early_exit: bool

    def submit(self, request: Request, finish: Callable[[Outcome], object]) -> Drop:
        link, waiting, request_id = self.worker.link, self.worker.waiting, next(_request_ids)
        waiting[request_id] = finish
        link.tell("submit", request_id, self.number, pack_request(request))

        def drop(windows: Indexes | None) -> None:
            if windows is None:
                waiting.pop(request_id, None)
            link.tell("drop", request_id, windows)

        return drop


class Worker:
    """What the engine's process can ask of this one. To its front end, it is the `Auditor`."""

    def __init__(self) -> None:
        self.link, self._counts = Link(self), CallCounts()
        self.waiting: dict[int, Callable[[Outcome], object]] = {}
        self._loading_model = asyncio.Lock()
        self._health, self._last_heard = (False, True), time.monotonic()

    def configure(self, settings: ServerSettings) -> None:
        configure_logs(settings.log_format, settings.log_level)
        self._front = front = FrontEnd(settings, self._counts, self)
        self.start, self.stop = front.start, front.stop
        self._watching = asyncio.create_task(self._watch_engine(settings))

    async def apply(self, packed: bytes, is_model: bool) -> None:
        loop, worker = asyncio.get_running_loop(), self

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, description: Any) -> RemoteRunner:
                runner = RemoteRunner(worker, *description)
                # The engine keeps a model until the last call that could use it has ended.
                release = partial(worker.link.tell, "release", description[0])
                weakref.finalize(runner, lambda: loop.call_soon_threadsafe(release))
                return runner

        load = Unpacker(io.BytesIO(packed)).load
        if not is_model:  # new credentials must not wait for a model's rules to compile
            await self._front.apply(load())
            return
        async with self._loading_model:
            update = await asyncio.to_thread(load)
            return_memory_after(update.model)
            await self._front.apply(update)

    async def set_health(self, ready: bool, live: bool) -> None:
        self._health, self._last_heard = (ready, live), time.monotonic()
        await self._front.set_health(ready, live)

    async def take_counts(self) -> tuple[Counts, int]:
        """The engine asks several times a second, which also shows that it runs."""
        self._last_heard = time.monotonic()
        return self._counts.take(), self._front.waiting_tokens

    async def _watch_engine(self, settings: ServerSettings) -> None:
        while True:
            (ready, live), silence = self._health, time.monotonic() - self._last_heard
            await self._front.set_health(
                ready and silence < settings.longest_silence,
                live and silence < settings.hang_timeout,
            )
            await asyncio.sleep(_WATCH_SECONDS)

    def finish(self, request_id: int, outcome: Packed) -> None:
        if finish := self.waiting.pop(request_id, None):
            finish(unpack_outcome(outcome))

    def record(self, audits: Sequence[Audit]) -> None:
        self.link.tell("record_audits", audits)

    async def add_feedback(self, feedback: Feedback) -> FeedbackResult:
        return FeedbackResult(*await self.link.ask("add_feedback", feedback))

    async def activity(self) -> Activity:
        return Activity(*await self.link.ask("activity"))

    async def reopen(self, model: str) -> list[str]:
        return list(await self.link.ask("reopen", model))


async def _work(end: socket.socket) -> None:
    worker = Worker()
    await worker.link.open(end)
    await worker.link.closed.wait()
    os._exit(0)


def main() -> None:
    import uvloop

    # Closing the socket ends a worker too, but not one whose loop is stuck.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    uvloop.run(_work(socket.socket(fileno=int(sys.argv[1]))))
