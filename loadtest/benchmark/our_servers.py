"""Starts glyphgate as it is and as it was released."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loadtest.benchmark.methods import GRPC, GRPC_BATCH
from loadtest.benchmark.rival import Rival
from loadtest.processes import (
    REPOSITORY,
    SERVE,
    LoadTestError,
    Server,
    glyphgate_server,
)

RELEASE, RELEASE_COMMIT = "glyphgate 0.3.0", "f666516"
_EMPTY_SERVER = Path("loadtest/benchmark/empty_server.py")


@dataclass(frozen=True, eq=False, kw_only=True)
class Glyphgate(Rival):
    server: Server


@contextmanager
def _serving(
    name: str, command: Sequence[str], *flags: str | Path, device: str = "cpu"
) -> Iterator[Glyphgate]:
    usual = f"--device={device}", "--cache-size=0"
    with glyphgate_server(*usual, *flags, command=command) as server:
        yield Glyphgate(name, server.process, server.address, GRPC, GRPC_BATCH, server=server)


@contextmanager
def current(
    name: str, *flags: str | Path, empty: bool = False, device: str = "cpu"
) -> Iterator[Glyphgate]:
    """With the cache off. With `empty`, its model takes no time."""
    command = (sys.executable, str(REPOSITORY / _EMPTY_SERVER), "serve") if empty else SERVE
    with _serving(name, command, *flags, device=device) as rival:
        yield rival


def unpack_release(folder: str | Path, *paths: str) -> None:
    """These paths of the last release, or all of it, from git."""
    git = ["git", "-C", str(REPOSITORY), "archive", RELEASE_COMMIT, *paths]
    archive = subprocess.run(git, capture_output=True)
    if archive.returncode:
        raise LoadTestError(
            f"{RELEASE} comes from commit {RELEASE_COMMIT}, which git cannot give "
            f"({archive.stderr.decode().strip()}); run this in a clone with its whole history"
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


@contextmanager
def release_source() -> Iterator[tuple[str, str]]:
    """A folder with the last release, and the PYTHONPATH that runs it."""
    packages = "service", "client", "export"
    with tempfile.TemporaryDirectory() as folder:
        unpack_release(folder, *packages, str(_EMPTY_SERVER))
        yield folder, ":".join(f"{folder}/{package}" for package in packages)


@contextmanager
def release(*flags: str, empty: bool = False) -> Iterator[Glyphgate]:
    """With its own example model, on the packages of this environment."""
    with release_source() as (folder, path):
        command = (sys.executable, f"{folder}/{_EMPTY_SERVER}", "serve") if empty else SERVE
        with _serving(RELEASE, ("env", f"PYTHONPATH={path}", *command), *flags) as rival:
            yield rival
