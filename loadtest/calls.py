"""Calls through grpc.aio. They share the server's cores, so they send and keep plain bytes."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar

import grpc
import uvloop

from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.processes import LoadTestError

CLASSIFY = "/glyphgate.v1.ClassifierService/Classify"
BATCH_CLASSIFY = "/glyphgate.v1.ClassifierService/BatchClassify"
STREAM_CLASSIFY = "/glyphgate.v1.ClassifierService/StreamClassify"
PATIENCE = 300
"""Seconds after which a server that has not got through its texts counts as stuck."""
OWN_CONNECTION = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
"""Options with which a channel shares no connection, and no back-off, with another."""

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
    async with grpc.aio.insecure_channel(address, OWN_CONNECTION) as channel:
        await asyncio.wait_for(channel.channel_ready(), 30)
        yield channel


def raw_method(
    channel: grpc.aio.Channel, name: str
) -> "grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]":
    return channel.unary_unary(name)
