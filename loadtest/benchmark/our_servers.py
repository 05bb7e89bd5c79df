"""Starts glyphgate as it is and as it was released, and the bare handler to compare it with."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from glyphgate_client.v1 import classifier_pb2 as api
from loadtest import http_generator
from loadtest.benchmark.rival import Method, Rival
from loadtest.calls import BATCH_CLASSIFY, CLASSIFY, batch_request, classify_request
from loadtest.processes import (
    HOST,
    REPOSITORY,
    SERVE,
    LoadTestError,
    Server,
    free_port,
    glyphgate_server,
    start,
)

RELEASE, RELEASE_COMMIT = "glyphgate 0.2.0", "098b477"
_EMPTY_SERVER = Path("loadtest/benchmark/empty_server.py")


def _unary_label(response: bytes) -> list[str]:
    return [api.ClassifyResponse.FromString(response).prediction.label]


def _batch_labels(response: bytes) -> list[str]:
    results = api.BatchClassifyResponse.FromString(response).results
    if errors := [result.error.message for result in results if result.HasField("error")]:
        raise LoadTestError(f"a text of a batch got an error: {errors[0]}")
    return [result.prediction.label for result in results]


_UNARY = Method(CLASSIFY, lambda texts: classify_request(*texts), _unary_label)
_BATCH = Method(BATCH_CLASSIFY, batch_request, _batch_labels)
_HTTP = Method(
    "/v1/classify",
    lambda texts: json.dumps({"text": texts[0]}, ensure_ascii=False).encode(),
    lambda response: [json.loads(response)["prediction"]["label"]],
    http_generator.closed_loop,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Glyphgate(Rival):
    server: Server

    def over_http(self, name: str) -> Rival:
        return Rival(name, self.process, self.server.http_address, _HTTP)


@contextmanager
def _serving(
    name: str, command: Sequence[str], *flags: str | Path, device: str = "cpu"
) -> Iterator[Glyphgate]:
    usual = f"--device={device}", "--cache-size=0"
    with glyphgate_server(*usual, *flags, command=command) as server:
        yield Glyphgate(name, server.process, server.address, _UNARY, _BATCH, server=server)


@contextmanager
def current(
    name: str, *flags: str | Path, empty: bool = False, device: str = "cpu"
) -> Iterator[Glyphgate]:
    """With the cache off. With `empty`, its model takes no time."""
    command = (sys.executable, str(REPOSITORY / _EMPTY_SERVER), "serve") if empty else SERVE
    with _serving(name, command, *flags, device=device) as rival:
        yield rival


@contextmanager
def release_source() -> Iterator[tuple[str, str]]:
    """A folder with the last release from git, and the PYTHONPATH that runs it."""
    packages = "service", "client", "export"
    git = ["git", "-C", str(REPOSITORY), "archive", RELEASE_COMMIT, *packages, str(_EMPTY_SERVER)]
    archive = subprocess.run(git, capture_output=True)
    if archive.returncode:
        raise LoadTestError(
            f"{RELEASE} comes from commit {RELEASE_COMMIT}, which git cannot give "
            f"({archive.stderr.decode().strip()}); run this in a clone with its whole history"
        )
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield folder, ":".join(f"{folder}/{package}" for package in packages)


@contextmanager
def release(empty: bool = False) -> Iterator[Glyphgate]:
    """With its own example model, on the packages of this environment."""
    with release_source() as (folder, path):
        command = (sys.executable, f"{folder}/{_EMPTY_SERVER}", "serve") if empty else SERVE
        with _serving(RELEASE, ("env", f"PYTHONPATH={path}", *command)) as rival:
            yield rival


@contextmanager
def bare_handler() -> Iterator[Rival]:
    address = f"{HOST}:{free_port()}"
    with start([sys.executable, Path(__file__).with_name("bare_server.py"), address]) as process:
        process.wait_for(lambda: "ready" in process.log(), "the bare handler was ready")
        yield Rival("bare `grpc.aio`", process, address, _UNARY)
