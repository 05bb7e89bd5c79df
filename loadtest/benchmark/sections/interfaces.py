"""The same texts through each interface, beside the last release."""

from dataclasses import replace

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from loadtest.benchmark import methods
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.our_servers import Glyphgate, release
from loadtest.benchmark.report import ratio
from loadtest.benchmark.rival import Rival
from loadtest.benchmark.workload import BATCHES, UNARY


def measure(bench: Bench) -> None:
    new = _interfaces(bench.glyphgate("glyphgate", "--http-port=0", bundle=EXAMPLE_BUNDLE))
    old, findings = _interfaces(bench.start(release("--http-port=0"))), {}
    for load in UNARY, BATCHES:
        names = [name for name in new if load is BATCHES or name != "stream"]
        results = bench.compare(load, *(one[name] for name in names for one in (new, old)))
        for name in names:
            cpu = ratio(results[new[name]].cpu_microseconds, results[old[name]].cpu_microseconds)
            findings[f"CPU for a text, now over the release: {name}, {load}"] = cpu
    bench.report.findings(findings)


def _interfaces(grpc: Glyphgate) -> dict[str, Rival]:
    http = grpc.server.http_address
    rivals = {
        "gRPC": grpc,
        "stream": replace(grpc, batch=methods.STREAM),
        "KServe": replace(grpc, unary=methods.KSERVE, batch=methods.KSERVE),
        "HTTP": replace(grpc, address=http, unary=methods.HTTP, batch=methods.HTTP_BATCH),
    }
    return {name: replace(one, name=f"{one.name}, {name}") for name, one in rivals.items()}
