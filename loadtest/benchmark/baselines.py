"""Models with no server around them, one text at a time on all the cores."""

import json
import os
import subprocess
import time

from loadtest.benchmark.environment import PeerEnvironment
from loadtest.benchmark.results import BERT, PLAIN, Results, Row
from loadtest.benchmark.target import WARM_UP_TEXTS
from loadtest.benchmark.workload import Workload
from loadtest.calls import Run
from loadtest.peers.graph import Graph
from loadtest.processes import LoadTestError

BERT_TEXTS = 100


def measure_plain(workload: Workload, results: Results) -> None:
    graph = Graph(str(workload.bundle), "fp32", workload.cores)

    def timed(text: str) -> float:
        began = time.perf_counter()
        graph([text])
        return time.perf_counter() - began

    for text in workload.texts(WARM_UP_TEXTS):
        timed(text)
    texts = workload.texts_for(1)
    runs = [_run([timed(text) for text in texts]) for _ in range(workload.repeats)]
    results.add(Row.of(PLAIN, f"1×{workload.cores}", 1, runs))


def export_bert(peers: PeerEnvironment) -> None:
    _bert(peers)


def measure_bert(workload: Workload, results: Results, peers: PeerEnvironment) -> None:
    texts = workload.texts(BERT_TEXTS)
    given = json.dumps(texts * workload.repeats)
    seconds = json.loads(_bert(peers, str(workload.cores), given=given))
    runs = [_run(seconds[at : at + len(texts)]) for at in range(0, len(seconds), len(texts))]
    results.add(Row.of(BERT, f"1×{workload.cores}", 1, runs))


def _bert(peers: PeerEnvironment, *arguments: str, given: str = "") -> str:
    done = subprocess.run(
        [peers.python, "-m", "loadtest.peers.bert", peers.folder / "bert", *arguments],
        input=given,
        capture_output=True,
        text=True,
        env=os.environ | peers.variables,
        timeout=900,
    )
    if done.returncode:
        raise LoadTestError(done.stderr[-2000:])
    return done.stdout


def _run(latencies: list[float]) -> Run:
    return Run(sum(latencies), latencies=latencies)
