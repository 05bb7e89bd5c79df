"""Starts servers on loopback, and leaves none of their processes behind."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import TypeVar

import psutil
from prometheus_client.parser import text_string_to_metric_families

HOST = "127.0.0.1"
REPOSITORY = Path(__file__).resolve().parent.parent
SERVE = (sys.executable, "-m", "glyphgate", "serve")

T = TypeVar("T")


class LoadTestError(Exception):
    """A server or a measurement failed, so there is no figure."""


@dataclass(frozen=True)
class Process:
    """The leader of a process group."""

    popen: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def tail(self) -> str:
        return self.log()[-2000:]

    def wait_for(self, probe: Callable[[], T | None], what: str, timeout: float = 120) -> T:
        """The probe's first true result."""
        give_up = time.monotonic() + timeout
        while not (found := probe()):
            if (code := self.popen.poll()) is not None:
                raise LoadTestError(f"exit code {code} before {what}:\n{self.tail()}")
            if time.monotonic() > give_up:
                raise LoadTestError(f"{timeout:g} s passed before {what}:\n{self.tail()}")
            time.sleep(0.02)
        return found

    def tree(self) -> list[psutil.Process]:
        """The leader, then all that it started."""
        leader = psutil.Process(self.popen.pid)
        return [leader, *leader.children(recursive=True)]

    def cpu_seconds(self) -> dict[int, float]:
        """By the id of each process, the leader first."""
        return {process.pid: sum(process.cpu_times()[:2]) for process in self.tree()}

    def resident_megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self.tree()) / 1e6

    def peak_megabytes(self) -> float:
        """Each process's own peak, added up."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self.tree())
        peaks = (status.partition("VmHWM:")[2].split() for status in statuses)
        return sum(int(peak[0]) for peak in peaks if peak) * 1024 / 1e6  # a zombie has none

    def stop(self, timeout: float = 15) -> int:
        """The leader may wind its children down. Whatever is left of the group is then killed."""
        if self.popen.returncode is None:
            self.popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(timeout)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        return self.popen.wait()


@contextmanager
def start(
    command: Sequence[str | Path], variables: Mapping[str, str] | None = None
) -> Iterator[Process]:
    # With a state folder of its own, a server neither reads nor writes the user's ledger.
    with tempfile.NamedTemporaryFile(suffix=".log") as log, tempfile.TemporaryDirectory() as state:
        popen = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, "XDG_STATE_HOME": state, **(variables or {})},
            start_new_session=True,
        )
        process = Process(popen, Path(log.name))
        try:
            yield process
        finally:
            process.stop()


def free_ports(count: int) -> list[int]:
    """All different, and under the range that the kernel hands out, so no connection takes one."""
    ports = []
    for port in random.SystemRandom().sample(range(10_000, 32_000), 100):
        with suppress(OSError), socket.create_server((HOST, port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise LoadTestError(f"too few ports of {HOST} are free")


def free_port() -> int:
    return free_ports(1)[0]


@dataclass(frozen=True)
class Metrics:
    """A reading of `/metrics`, or the difference between two."""

    values: dict[tuple[str, frozenset[tuple[str, str]]], float]

    @classmethod
    def parse(cls, page: str) -> "Metrics":
        samples = (one for family in text_string_to_metric_families(page) for one in family.samples)
        return cls({(one.name, frozenset(one.labels.items())): one.value for one in samples})

    @classmethod
    def read(cls, host: str, port: int, timeout: float = 30) -> "Metrics":
        connection = HTTPConnection(host, port, timeout=timeout)
        try:
            connection.request("GET", "/metrics")
            return cls.parse(connection.getresponse().read().decode())
        finally:
            connection.close()

    def __sub__(self, before: "Metrics") -> "Metrics":
        return Metrics({key: now - before.values.get(key, 0) for key, now in self.values.items()})

    def total(self, name: str, **labels: str) -> float:
        return sum(
            value
            for (found, pairs), value in self.values.items()
            if found == f"glyphgate_{name}" and pairs.issuperset(labels.items())
        )

    def mean(self, histogram: str) -> float:
        return self.total(f"{histogram}_sum") / self.total(f"{histogram}_count")


@dataclass(frozen=True)
class Server:
    process: Process
    address: str
    metrics_port: int
    seconds_to_ready: float
    http_address: str
    """Empty without `--http-port`."""

    def metrics(self) -> Metrics:
        return Metrics.read(HOST, self.metrics_port)


@contextmanager
def glyphgate_server(*flags: str | Path, command: Sequence[str] = SERVE) -> Iterator[Server]:
    """Ready, on free ports. `GLYPHGATE_` variables set whatever the flags do not."""
    variables = {
        "GLYPHGATE_HOST": HOST,
        "GLYPHGATE_PORT": "0",
        "GLYPHGATE_METRICS_PORT": "0",
        "GLYPHGATE_DRAIN_DELAY": "0",
        "GLYPHGATE_LOG_FORMAT": "json",
        "GLYPHGATE_LOG_LEVEL": "info",
    }
    began = time.monotonic()
    with start([*command, *flags], variables) as process:
        ready = process.wait_for(lambda: _ready_event(process.log()), "glyphgate was ready")
        seconds = time.monotonic() - began
        http = f"{HOST}:{ready['http_port']}" if ready.get("http_port") else ""
        yield Server(process, f"{HOST}:{ready['port']}", ready["metrics_port"], seconds, http)


def _ready_event(log: str) -> dict[str, int] | None:
    whole_lines = log.split("\n")[:-1]
    events = (json.loads(line) for line in whole_lines if line.startswith("{"))
    return next((event for event in events if event.get("event") == "ready"), None)
