"""What each server carries when its model takes no time: the limit that a GPU would meet."""

import sys
from dataclasses import replace

from loadtest.benchmark.comparison import search
from loadtest.benchmark.environment import PeerEnvironment
from loadtest.benchmark.peer_servers import EMPTY, Peer, Setting, triton
from loadtest.benchmark.results import EMPTY_BATCH, EMPTY_UNARY, TRITON_EMPTY, Results
from loadtest.benchmark.served import measure_batches, serving
from loadtest.benchmark.workload import CALLERS, Workload

EMPTY_SERVER = (sys.executable, "-m", "loadtest.benchmark.empty_server", "serve")


def measure_glyphgate(workload: Workload, results: Results) -> None:
    with serving(workload, EMPTY_UNARY, command=EMPTY_SERVER) as (server, target):
        results.add(replace(target, decode_label=None).measure(workload, CALLERS[-1])[0])
        results.add(measure_batches(workload, server, EMPTY_BATCH))


def measure_triton(workload: Workload, results: Results, peers: PeerEnvironment) -> None:
    peer, callers = Peer(TRITON_EMPTY, triton, EMPTY, peers), CALLERS[-1]
    settings = [
        Setting(instances, 1, batch) for instances in (1, workload.cores) for batch in (1, callers)
    ]
    best = search(workload, results, peer, settings, [callers])[callers]
    with peer.serving(workload, best) as target:
        results.add(target.measure(workload, callers)[0])
