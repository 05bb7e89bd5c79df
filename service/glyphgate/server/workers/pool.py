"""Starts several front ends on one port from the engine's process, and replaces failed ones."""

import asyncio
import io
import logging
import pickle
import socket
import subprocess
import sys
from concurrent import futures
from contextlib import suppress
from itertools import count

from glyphgate.engine.engine import LocalRunner
from glyphgate.engine.runner import Drop, Outcome
from glyphgate.errors import GlyphgateError, SettingsError
from glyphgate.server.access import ApiKeys, Certificate
from glyphgate.server.feedback import Auditor
from glyphgate.server.frontend import Update
from glyphgate.server.listen import hold_shared
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.counting import WORKER_RESTARTS, CallCounts
from glyphgate.server.workers.link import Link, LinkClosed
from glyphgate.server.workers.packing import Packed, pack_outcome, unpack_request
from glyphgate.text.ragged import Indexes

log = logging.getLogger(__name__)

COUNT_SECONDS = 0.25  # a worker that dies loses the counts of at most this long
ANSWER_SECONDS = 1.0
STOP_SECONDS = 4.0  # past the drain, for the last spans and journal lines
LONGEST_PAUSE = 5.0
UPDATE_SECONDS = 3.0
# `python -c` puts the current folder on the path, as "", and only Python 3.11 can be told not to.
# A signal to the whole process group is for the engine's process, which drains the workers.
_PROGRAM = """\
import sys; sys.path[:] = filter(None, sys.path)
import signal
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP: signal.signal(number, signal.SIG_IGN)
from glyphgate.server.workers.worker import main; main()  # a glyphgate worker"""
_runner_numbers = count()


class _Pickled(pickle.Pickler):
    """An update as it crosses to a worker. Its runners stay behind, and cross as numbers."""

    def __init__(self, update: Update) -> None:
        self.content, self.runners = io.BytesIO(), dict[int, LocalRunner]()
        super().__init__(self.content, pickle.HIGHEST_PROTOCOL)
        self.is_model = isinstance(update, ModelUpdate)
        self.dump(update)
        self.clear_memo()

    def persistent_id(self, part: object) -> object:
        if not isinstance(part, LocalRunner):
            return None
        self.runners[number := next(_runner_numbers)] = part
        return number, part.device, part.early_exit


class _WorkerProcess:
    """One worker's process, and what it can ask of the engine."""

    def __init__(self, auditor: Auditor) -> None:
        self.record_audits, self.add_feedback = auditor.record, auditor.add_feedback
        self.reopen, self.activity = auditor.reopen, auditor.activity
        self._end, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self.link, self._loop = Link(self), asyncio.get_running_loop()
        self._runners: dict[int, LocalRunner] = {}
        self._drops: dict[int, Drop] = {}
        self.waiting_tokens = 0

    async def configure(self, settings: ServerSettings) -> None:
        await self.link.open(self._end)
        self.link.tell("configure", settings)

    async def apply(self, update: _Pickled) -> None:
        self._runners |= update.runners
        await self.link.ask("apply", update.content.getvalue(), update.is_model)

    def kill(self) -> int:
        self.process.kill()
        for request_id in list(self._drops):
            self.drop(request_id, None)
        self._runners.clear()
        return self.process.wait()

    def submit(self, request_id: int, runner: int, request: Packed) -> None:
        def finish(outcome: Outcome) -> None:
            self._loop.call_soon_threadsafe(self._finish, request_id, outcome)

        self._drops[request_id] = self._runners[runner].submit(unpack_request(request), finish)

    def drop(self, request_id: int, windows: Indexes | None) -> None:
        find = self._drops.pop if windows is None else self._drops.get
        if drop := find(request_id, None):
            drop(windows)

    def release(self, runner: int) -> None:
        self._runners.pop(runner, None)

    def _finish(self, request_id: int, outcome: Outcome) -> None:
        if self._drops.pop(request_id, None):
            self.link.tell("finish", request_id, pack_outcome(outcome))


class Workers:
    """To the engine's process it has the methods of one `FrontEnd`."""

    def __init__(self, settings: ServerSettings, counts: CallCounts, auditor: Auditor) -> None:
        self._settings, self._counts, self._auditor = settings, counts, auditor
        self._active: dict[object, _Pickled] = {}
        self._health = False, True
        self._serving: set[_WorkerProcess] = set()
        self._starting: set[_WorkerProcess] = set()
        self._sending: set[asyncio.Task[bool]] = set()
        self._supervisors: list[asyncio.Task[None]] = []
        self._loop = asyncio.get_running_loop()

    @property
    def serving(self) -> int:
        return len(self._serving)

    @property
    def waiting_tokens(self) -> int:
        return sum(child.waiting_tokens for child in [*self._serving])

    async def apply(self, update: Update) -> None:
        """Waits only a few seconds, so that a stuck worker holds up no later update."""
        pickled = await asyncio.to_thread(_Pickled, update)
        place = (update.slot, update.role) if isinstance(update, ModelUpdate) else type(update)
        self._active[place] = pickled
        for child in self._starting:
            self._send(child, pickled)
        if not (sent := {child: self._send(child, pickled) for child in self._serving}):
            return
        await asyncio.wait(sent.values(), timeout=UPDATE_SECONDS)
        for child, task in sent.items() if isinstance(update, ApiKeys | Certificate) else ():
            if not (task.done() and task.result()):  # it could let a revoked caller in
                log.error("a worker did not take new credentials", extra={"pid": child.process.pid})
                child.process.kill()

    async def start(self, port: int, http_port: int | None) -> tuple[int, int | None]:
        self._held = [hold_shared(self._settings.host, port, "--port")]
        if http_port is not None:
            self._held.append(hold_shared(self._settings.host, http_port, "--http-port"))
            http_port = self._held[1].getsockname()[1]
        self._ports = int(self._held[0].getsockname()[1]), http_port
        try:
            children = await asyncio.gather(*(self._spawn() for _ in range(self._settings.workers)))
        except LinkClosed:
            raise SettingsError(
                "a worker ended as it started; if memory is short, lower --workers"
            ) from None
        self._supervisors = [asyncio.create_task(self._supervise(child)) for child in children]
        return self._ports

    async def set_health(self, ready: bool, live: bool) -> None:
        self._health = ready, live
        await self._ask_all(ANSWER_SECONDS, "set_health", ready, live)

    async def stop(self, grace: float) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await self._ask_all(grace + STOP_SECONDS, "stop", grace)
        while self._serving:
            self._serving.pop().kill()

    def gather_counts(self) -> None:
        """Runs on the thread that answers a scrape. Late counts appear in the next scrape."""
        asks = [self._count(child) for child in [*self._serving]]
        asked = [asyncio.run_coroutine_threadsafe(ask, self._loop) for ask in asks]
        futures.wait(asked, ANSWER_SECONDS)

    def _send(self, child: _WorkerProcess, update: _Pickled) -> "asyncio.Task[bool]":
        """Updates reach a worker in the order of these calls. The task tells whether it took it."""

        async def send() -> bool:
            with suppress(LinkClosed, GlyphgateError):
                await child.apply(update)
                return True
            return False

        self._sending.add(task := asyncio.create_task(send()))
        task.add_done_callback(self._sending.discard)
        return task

    async def _spawn(self) -> _WorkerProcess:
        """A new worker is sent the active updates, and reads no file itself."""
        child = _WorkerProcess(self._auditor)
        try:
            await child.configure(self._settings)
            self._starting.add(child)
            sent = [self._send(child, update) for update in self._active.values()]
            if not all(await asyncio.gather(*sent)):
                raise LinkClosed
            await child.link.ask("start", *self._ports)
            self._starting.discard(child)
            self._serving.add(child)
            await child.link.ask("set_health", *self._health)
        except BaseException:
            self._starting.discard(child)
            self._serving.discard(child)
            child.kill()
            raise
        return child

    async def _supervise(self, child: _WorkerProcess) -> None:
        while True:
            with suppress(LinkClosed, asyncio.TimeoutError):
                while True:
                    await asyncio.wait_for(self._count(child), self._settings.hang_timeout)
                    await asyncio.sleep(COUNT_SECONDS)
            self._serving.discard(child)
            cause = "ended" if child.link.closed.is_set() else "hangs"
            fields = {"pid": child.process.pid, "status": child.kill()}
            log.error(f"a worker {cause}, and is replaced", extra=fields)
            self._counts.add(WORKER_RESTARTS, 1)
            child = await self._replacement()

    async def _replacement(self) -> _WorkerProcess:
        pause = COUNT_SECONDS
        while True:
            try:
                return await asyncio.wait_for(self._spawn(), max(self._settings.hang_timeout, 60))
            except (LinkClosed, asyncio.TimeoutError, GlyphgateError, OSError) as error:
                log.error("a worker failed to start", extra={"cause": repr(error)})
            await asyncio.sleep(pause := min(pause * 2, LONGEST_PAUSE))

    async def _count(self, child: _WorkerProcess) -> None:
        counts, child.waiting_tokens = await child.link.ask("take_counts")
        self._counts.add_all(counts)

    async def _ask_all(self, timeout: float, method: str, *arguments: object) -> None:
        asking = [child.link.ask(method, *arguments) for child in self._serving]
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*asking, return_exceptions=True), timeout)
