"""The soak from start to end: the right answers, the capacity, then twice that."""

import asyncio
import tempfile
import time
from pathlib import Path

from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.calls import CLASSIFY, classify_request, closed_loop, connect, run
from loadtest.processes import Server, glyphgate_server
from loadtest.soak.mix import Call
from loadtest.soak.outcome import Outcome
from loadtest.soak.releases import KINDS, Releases
from loadtest.soak.traffic import Traffic

SLICES, SAMPLES = 10, 20
"""Of the overload, and of memory in each slice."""
SWAP_SECONDS = 30


def soak(bundle: Path, calls: list[Call], seconds: float, peak_seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        releases = Releases(bundle, Path(folder))
        files: list[str | Path] = ["--model", releases.model, "--rules", releases.rules]
        with glyphgate_server(*files, "--cache-size", "0") as server:
            _learn_answers(server, calls)
            releases.swap("rules")
            server.process.wait_for(lambda: _reloads(server, "ok"), "the rules were reloaded")
            _learn_answers(server, calls)
            return run(_load(server, releases, calls, seconds, peak_seconds))


def _learn_answers(server: Server, calls: list[Call]) -> None:
    texts = list(dict.fromkeys(text for call in calls for text in call.texts))
    requests = [classify_request(text) for text in texts]
    responses = closed_loop(server.address, CLASSIFY, requests, callers=1).responses
    alone = {
        text: api.ClassifyResponse.FromString(responses[index]).prediction
        for index, text in enumerate(texts)
    }
    for call in calls:
        call.right.append([alone[text] for text in call.texts])


async def _load(
    server: Server, releases: Releases, calls: list[Call], seconds: float, peak_seconds: float
) -> Outcome:
    async with connect(server.address) as channel:
        traffic = Traffic(channel, calls)
        tally, began = traffic.tally, time.monotonic()
        await traffic.closed_loop(peak_seconds)
        took, sent_before = time.monotonic() - began, tally.sent
        peak_calls, peak_tokens = tally.sent / took, tally.tokens / took
        print(f"Capacity: {peak_calls:,.0f} calls/s, {peak_tokens:,.0f} tokens/s", flush=True)
        (goodput, megabytes), _, _ = await asyncio.gather(
            _watch(server, traffic, seconds),
            traffic.open_loop(2 * peak_calls, seconds),
            _swap(releases, seconds),
        )
    await asyncio.sleep(1)  # for the last cancellations to reach the server
    reloads = {result: _reloads(server, result) for result in ("ok", "failed")}
    return Outcome(
        peak_calls=peak_calls,
        peak_tokens=peak_tokens,
        offered_calls=(tally.sent - sent_before) / seconds,
        goodput=goodput,
        megabytes=megabytes,
        sent=tally.sent,
        statuses=dict(tally.statuses),
        wrong=tally.wrong,
        versions=len(tally.versions),
        reloads={"swaps": releases.swaps.total(), **reloads},
        queue_tokens=server.metrics().total("queue_tokens"),
        exit_code=server.process.stop(),
    )


async def _watch(
    server: Server, traffic: Traffic, seconds: float
) -> tuple[list[float], list[float]]:
    """Goodput for each slice, and the samples of memory."""
    goodput: list[float] = []
    megabytes: list[float] = []
    start, interval = time.monotonic(), seconds / SLICES / SAMPLES
    for _ in range(SLICES):
        began, tokens_before = time.monotonic(), traffic.tally.tokens
        for _ in range(SAMPLES):
            await asyncio.sleep(start + (len(megabytes) + 1) * interval - time.monotonic())
            megabytes.append(server.process.resident_megabytes())
        goodput.append((traffic.tally.tokens - tokens_before) / (time.monotonic() - began))
        print(
            f"{time.monotonic() - start:4.0f} s: {goodput[-1]:,.0f} tokens/s, "
            f"{megabytes[-1]:.0f} MB, {dict(traffic.tally.statuses)}",
            flush=True,
        )
    return goodput, megabytes


async def _swap(releases: Releases, seconds: float) -> None:
    """The bundle and the rules in turn, each at least once."""
    intervals = max(len(KINDS) + 1, round(seconds / SWAP_SECONDS))
    for turn in range(intervals - 1):
        await asyncio.sleep(seconds / intervals)
        releases.swap(KINDS[turn % len(KINDS)])


def _reloads(server: Server, result: str) -> int:
    return int(server.metrics().total("reloads_total", result=result))
