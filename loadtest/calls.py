"""A light gRPC client. It shares the server's cores, so it sends and keeps plain bytes."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import grpc
import uvloop

from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.processes import LoadTestError

CLASSIFY = "/glyphgate.v1.ClassifierService/Classify"
BATCH_CLASSIFY = "/glyphgate.v1.ClassifierService/BatchClassify"
PATIENCE = 300
"""Seconds after which a server that has not got through its texts counts as stuck."""

T = TypeVar("T")


def classify_request(text: str) -> bytes:
    return api.ClassifyRequest(text=text).SerializeToString()


def batch_request(texts: Sequence[str]) -> bytes:
    return api.BatchClassifyRequest(texts=texts).SerializeToString()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, since grpc.aio's poller stays bound to each loop that it has met."""
    return uvloop.new_event_loop()


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        return _loop().run_until_complete(coroutine)
    except grpc.aio.AioRpcError as error:
        raise LoadTestError(f"a call ended in {error.code().name}: {error.details()}") from error


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[grpc.aio.Channel]:
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        await asyncio.wait_for(channel.channel_ready(), 30)
        yield channel


def raw_method(
    channel: grpc.aio.Channel, name: str
) -> "grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]":
    return channel.unary_unary(name)


@dataclass
class Run:
    """One timed run of calls that all succeeded."""

    seconds: float = 0.0
    client_cpu_seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    responses: dict[int, bytes] = field(default_factory=dict)
    """The last one to each request, by its index."""

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


def whole_passes(count: int, seconds: float) -> Iterator[int]:
    """Indices, round and round until the time is up. A fast and a slow server get the same mix."""
    end = time.perf_counter() + seconds
    yield from range(count)
    while time.perf_counter() < end:
        yield from range(count)


def closed_loop(
    address: str, method: str, requests: Sequence[bytes], callers: int, seconds: float = 0.0
) -> Run:
    """Each caller sends the next request as soon as it has its answer."""
    found, indices = Run(), whole_passes(len(requests), seconds)

    async def caller(send: Any) -> None:
        for index in indices:
            began = time.perf_counter()
            found.responses[index] = await send(requests[index])
            found.latencies.append(time.perf_counter() - began)

    async def measure() -> None:
        async with connect(address) as channel:
            send = raw_method(channel, method)
            began, cpu_before = time.perf_counter(), time.process_time()
            everyone = asyncio.gather(*(caller(send) for _ in range(callers)))
            await asyncio.wait_for(everyone, seconds + PATIENCE)
            found.seconds = time.perf_counter() - began
            found.client_cpu_seconds = time.process_time() - cpu_before

    run(measure())
    return found
