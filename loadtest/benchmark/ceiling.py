"""What each server carries when its model takes no time: the limit that a GPU would meet."""

import sys
from dataclasses import replace

from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.benchmark.comparison import search
from loadtest.benchmark.environment import PeerEnvironment
from loadtest.benchmark.peer_servers import EMPTY, Peer, Setting, triton
from loadtest.benchmark.results import EMPTY_BATCH, EMPTY_UNARY, TRITON_EMPTY, Results, Row
from loadtest.benchmark.served import serving
from loadtest.benchmark.workload import CALLERS, Workload
from loadtest.calls import BATCH_CLASSIFY, batch_request, closed_loop
from loadtest.processes import LoadTestError

EMPTY_SERVER = (sys.executable, "-m", "loadtest.benchmark.empty_server", "serve")
BATCH_TEXTS, BATCH_CALLERS = 250, 4


def measure_glyphgate(workload: Workload, results: Results) -> None:
    texts = workload.texts()
    size = min(BATCH_TEXTS, len(texts))
    batches = [batch_request(texts[at : at + size]) for at in range(0, len(texts) - size + 1, size)]
    with serving(workload, EMPTY_UNARY, command=EMPTY_SERVER) as (server, target):
        results.add(replace(target, decode_label=None).measure(workload, CALLERS[-1])[0])
        runs = [
            closed_loop(server.address, BATCH_CLASSIFY, batches, BATCH_CALLERS, workload.seconds)
            for _ in range(workload.repeats)
        ]
    answers = map(api.BatchClassifyResponse.FromString, runs[-1].responses.values())
    if any(result.HasField("error") for answer in answers for result in answer.results):
        raise LoadTestError("a text of a batch got an error, which is no measure of an answer")
    results.add(Row.of(EMPTY_BATCH, f"{size} texts a call", BATCH_CALLERS, runs, size))


def measure_triton(workload: Workload, results: Results, peers: PeerEnvironment) -> None:
    peer, callers = Peer(TRITON_EMPTY, triton, EMPTY, peers), CALLERS[-1]
    settings = [
        Setting(instances, 1, batch) for instances in (1, workload.cores) for batch in (1, callers)
    ]
    best = search(workload, results, peer, settings, [callers])[callers]
    with peer.serving(workload, best) as target:
        results.add(target.measure(workload, callers)[0])
