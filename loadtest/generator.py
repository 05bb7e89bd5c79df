"""Unary gRPC calls in a closed loop."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from loadtest.calls import PATIENCE
from loadtest.http2 import Connections
from loadtest.processes import LoadTestError

_Sent = tuple[int, int, float]
"""The caller, the request's index, and when it was sent."""


@dataclass
class Run:
    seconds: float = 0.0
    answers: list[tuple[int, bytes]] = field(default_factory=list)
    """For each call that succeeded, its request's index and the response."""
    latencies: list[float] = field(default_factory=list)
    failed: int = 0


def closed_loop(
    address: str,
    method: str,
    requests: Sequence[bytes],
    callers: int,
    seconds: float = 0.0,
    connections: int = 1,
) -> Run:
    """Each caller sends the next request as soon as it has its answer.

    The requests go round in whole passes until the time is up, so that a fast and a slow server
    get the same mix.
    """
    run, indices = Run(), whole_passes(len(requests), seconds)

    def call(caller: int) -> None:
        if (index := next(indices, None)) is not None:
            sent = caller, index, time.perf_counter()
            links.each[caller % connections].call(sent, method, requests[index])

    def ended(sent: _Sent, status: str, response: bytes) -> None:
        caller, index, began = sent
        if status == "OK":
            run.latencies.append(time.perf_counter() - began)
            run.answers.append((index, response))
        else:
            run.failed += 1
        call(caller)

    with closing(Connections(address, connections, ended)) as links:
        began = time.perf_counter()
        for caller in range(callers):
            call(caller)
        while links.have_open_calls:
            if not links.exchange(PATIENCE):
                raise LoadTestError(f"{address} gave no answer for {PATIENCE} s")
        run.seconds = time.perf_counter() - began
    return run


def whole_passes(count: int, seconds: float) -> Iterator[int]:
    end = time.perf_counter() + seconds
    yield from range(count)
    while time.perf_counter() < end:
        yield from range(count)
