"""Unary calls to glyphgate, and to Triton and MLServer on the same bundle's graphs."""

import statistics

from glyphgate.bundle.loading import read_manifest
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.peer_servers import Launcher, Peer, Setting, mlserver, triton
from loadtest.benchmark.report import ratio
from loadtest.benchmark.rival import Rival
from loadtest.benchmark.workload import ALONE, UNARY


def measure(bench: Bench) -> None:
    bundle, cores = bench.workload.bundle, bench.workload.cores
    manifest = read_manifest(bundle)

    def tuned(name: str, launcher: Launcher, precision: str, tried: list[Setting]) -> list[Rival]:
        graph = {"bundle": str(bundle), "precision": precision}
        peer = Peer(f"{name}, {precision}", launcher, "graph:Graph", graph, manifest.labels)
        return bench.fastest(peer, tried, ALONE, UNARY)

    for_triton = [
        Setting(cores, 1),
        Setting(1, cores),
        Setting(2 * cores, 1),
        Setting(cores, 1, batch=8),
        Setting(cores, 1, batch=4, padded=True),
    ]
    for_mlserver = [
        Setting(cores, 1),
        Setting(cores, 1, in_process=True),
        Setting(1, cores, in_process=True),
        Setting(cores, 1, batch=8, in_process=True),
    ]
    for_one, for_many = zip(
        tuned("Triton", triton, "int8", for_triton),
        tuned("Triton", triton, "fp32", for_triton),
        tuned("MLServer", mlserver, "int8", for_mlserver),
        strict=True,
    )
    ours = bench.glyphgate("glyphgate")
    full = bench.glyphgate("glyphgate, full depth", "--no-early-exit")
    busy = bench.compare(UNARY, ours, full, *for_many)
    metrics = ours.server.metrics()
    bench.compare(ALONE, ours, full, *for_one, accuracy=False)

    findings = {
        f"Texts/s with {UNARY.callers} callers: {one.name} over {other.name}": ratio(
            busy[one].rates, busy[other].rates
        )
        for one, other in [*((ours, peer) for peer in for_many), (full, for_many[0]), (ours, full)]
    }
    first = manifest.stages[0].block
    for block, place in (0, "at the lexicon"), (first, f"after block {first}"):
        leaving = metrics.total("exits_total", block=str(block)) / metrics.total("exits_total")
        findings[f"Windows that leave {place}"] = f"{leaving:.1%}"
    at_full_depth = busy[full].labels
    same = statistics.mean(
        at_full_depth[text] == label for text, label in busy[ours].labels.items()
    )
    findings["Answers that early exit leaves unchanged"] = f"{same:.1%}"
    bench.report.findings(findings)
