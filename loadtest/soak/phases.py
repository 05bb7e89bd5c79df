"""The soak from start to end: the right answers, then the capacity and twice that, in turns."""

import tempfile
import time
from pathlib import Path

from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.calls import CLASSIFY, classify_request
from loadtest.generator import closed_loop
from loadtest.processes import LoadTestError, Server, glyphgate_server
from loadtest.soak.mix import Call
from loadtest.soak.outcome import Outcome, Turn
from loadtest.soak.releases import KINDS, Releases
from loadtest.soak.traffic import Traffic

TURN_SECONDS, CAPACITY_SHARE = 60, 0.2
MEMORY_SAMPLES = 20
"""In each overload."""
# A connection goes to a worker at random, so it takes several for each to share them evenly.
CONNECTIONS_FOR_EACH_WORKER = 8


def soak(bundle: Path, calls: list[Call], seconds: float, workers: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        releases = Releases(bundle, Path(folder))
        flags = f"--model={releases.model}", f"--rules={releases.rules}", f"--workers={workers}"
        with glyphgate_server(*flags, "--cache-size=0") as server:
            _learn_answers(server, calls)
            releases.swap("rules")
            server.process.wait_for(lambda: _reloads(server, "ok"), "the rules were reloaded")
            _learn_answers(server, calls)
            connections = CONNECTIONS_FOR_EACH_WORKER * workers
            return _load(server, releases, Traffic(server.address, connections, calls), seconds)


def _learn_answers(server: Server, calls: list[Call]) -> None:
    texts = list(dict.fromkeys(text for call in calls for text in call.texts))
    run = closed_loop(server.address, CLASSIFY, list(map(classify_request, texts)), callers=1)
    if run.failed:
        raise LoadTestError(f"an idle server failed on {run.failed} of the texts")
    alone = {texts[at]: api.ClassifyResponse.FromString(raw).prediction for at, raw in run.answers}
    for call in calls:
        call.right.append([alone[text] for text in call.texts])


def _load(server: Server, releases: Releases, traffic: Traffic, seconds: float) -> Outcome:
    count = max(2, round(seconds / TURN_SECONDS))
    calm, busy = (seconds / count * share for share in (CAPACITY_SHARE, 1 - CAPACITY_SHARE))
    turns: list[Turn] = []
    megabytes: list[float] = []

    def read_memory() -> None:
        megabytes.append(server.process.resident_megabytes())

    tally, before = traffic.tally, traffic.closed_loop(calm)
    for number in range(1, count + 1):
        for sample in range(MEMORY_SAMPLES):
            traffic.after(busy * (sample + 0.5) / MEMORY_SAMPLES, read_memory)
        # Early enough that no reload falls into the next reading of the capacity.
        for place, kind in enumerate(KINDS, 1):
            traffic.after(busy * place / (len(KINDS) + 2), releases.swap, kind)
        overload = traffic.open_loop(2 * before.calls, busy)
        turns.append(Turn(before, overload, traffic.closed_loop(calm)))
        before = turns[-1].after
        print(
            f"Turn {number} of {count}: {overload.tokens:,.0f} tokens/s, "
            f"{turns[-1].goodput:.0%} of the capacity, {megabytes[-1]:.0f} MB, "
            f"{dict(tally.statuses)}",
            flush=True,
        )
    time.sleep(1)  # for the last cancellations to reach the queue
    reloads = {result: _reloads(server, result) for result in ("ok", "failed")}
    return Outcome(
        turns=turns,
        megabytes=megabytes,
        sent=tally.sent,
        statuses=dict(tally.statuses),
        wrong=tally.wrong,
        versions=len(tally.versions),
        reloads={"swaps": releases.swaps.total(), **reloads},
        queue_tokens=server.metrics().total("queue_tokens"),
        worker_restarts=server.metrics().total("worker_restarts_total"),
        exit_code=server.process.stop(),
    )


def _reloads(server: Server, result: str) -> int:
    return int(server.metrics().total("reloads_total", result=result))
