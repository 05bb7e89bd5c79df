"""A bundle with an expert: the encoder, the expert and the pair, and the pair under overload."""

import asyncio
import itertools
import math
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

import numpy as np

from glyphgate.bundle.loading import EXPERT_FOLDER, read_manifest
from glyphgate.settings import MAX_TEXTS
from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.benchmark.bench import Bench, Skipped
from loadtest.benchmark.report import ratio
from loadtest.benchmark.workload import Load
from loadtest.calls import (
    BATCH_CLASSIFY,
    CLASSIFY,
    PATIENCE,
    batch_request,
    classify_request,
    connect,
    raw_method,
    run,
)

LOAD = Load(callers=4, sample=400, texts_per_call=50)
SURE_RATE, LIST_TEXTS, PHASE_TURNS = 40, 10, 8


def measure(bench: Bench) -> None:
    bundle = bench.workload.bundle
    if not read_manifest(bundle).expert:
        raise Skipped("it needs a --model that has an expert")
    # So that no text is spared the expert while the pair's speed is measured.
    pair = bench.glyphgate("the pair", "--expert-wait=600")
    encoder = bench.glyphgate("the encoder", "--no-expert")
    expert = bench.glyphgate("the expert alone", bundle=bundle / EXPERT_FOLDER)
    results, counts = bench.compare(LOAD, encoder, pair, expert), pair.server.metrics()
    share = counts.total("escalations_total") / counts.total("predictions_total")
    findings = {
        f"Texts/s, {one.name} over the expert alone": ratio(
            results[one].rates, results[expert].rates
        )
        for one in (pair, encoder)
    }
    findings["Texts escalated"] = f"{share:.1%}"

    sample = [example.text for example in bench.workload.sample(MAX_TEXTS)]
    usual, (doubtful, sure) = bench.glyphgate("the pair"), run(_sorted(pair.address, sample))
    rate = 2 * statistics.median(results[expert].rates)
    seconds = PHASE_TURNS * bench.workload.seconds
    idle = run(_p99(usual.address, sure, seconds, doubtful, 0))
    busy = run(_p99(usual.address, sure, seconds, doubtful, rate))
    counts = usual.server.metrics()
    answered = counts.total("escalations_total", result="answered")
    skipped = 1 - answered / counts.total("escalations_total")
    findings[f"At twice the expert's capacity, {rate:,.0f} texts/s for it"] = (
        f"no call failed; the expert was skipped for {skipped:.0%} of its texts"
    )
    findings["p99 of calls that do not need it, then and idle"] = (
        f"{busy * 1000:.1f} ms and {idle * 1000:.1f} ms: {busy / idle:.2f}×"
    )
    bench.report.findings(findings)


async def _sorted(address: str, texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The texts that go to the expert, and the others."""
    async with connect(address) as channel:
        raw = await raw_method(channel, BATCH_CLASSIFY)(batch_request(texts), timeout=PATIENCE)
    kinds: dict[bool, list[str]] = {True: [], False: []}
    for text, result in zip(texts, api.BatchClassifyResponse.FromString(raw).results, strict=True):
        kinds[result.prediction.escalated].append(text)
    return kinds[True], kinds[False]


async def _p99(
    address: str, sure: Sequence[str], seconds: float, doubtful: Sequence[str], rate: float
) -> float:
    """Of unary calls with sure texts, beside `rate` doubtful texts a second.

    Those come in lists, since so many unary calls would overload the front end as well.
    """
    lists = [doubtful[at : at + LIST_TEXTS] for at in range(0, len(doubtful), LIST_TEXTS)]
    async with connect(address) as channel:
        unary, batch = raw_method(channel, CLASSIFY), raw_method(channel, BATCH_CLASSIFY)
        await unary(classify_request(sure[0]))
        latencies, _ = await asyncio.gather(
            _offer(unary, map(classify_request, sure), SURE_RATE, seconds),
            _offer(batch, map(batch_request, lists), rate / LIST_TEXTS, seconds),
        )
    return float(np.percentile(latencies, 99))


async def _offer(
    method: Callable[..., Awaitable[bytes]], requests: Iterable[bytes], rate: float, seconds: float
) -> list[float]:
    """Calls at a steady rate, and gives each call's seconds. A failed call is raised."""

    async def call(request: bytes) -> float:
        began = time.perf_counter()
        await method(request, timeout=10)
        return time.perf_counter() - began

    began, calls = time.perf_counter(), []
    for number, request in zip(range(math.ceil(rate * seconds)), itertools.cycle(requests)):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        calls.append(asyncio.create_task(call(request)))
    return await asyncio.gather(*calls)
