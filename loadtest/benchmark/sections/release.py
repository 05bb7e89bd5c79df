"""glyphgate against its release, each with its own example model."""

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.our_servers import RELEASE, release
from loadtest.benchmark.report import ratio
from loadtest.benchmark.workload import ALONE, BATCHES, UNARY


def measure(bench: Bench) -> None:
    new, old = bench.glyphgate("glyphgate", bundle=EXAMPLE_BUNDLE), bench.start(release())
    findings = {}
    for load in BATCHES, UNARY:
        results = bench.compare(load, new, old)
        cpu = ratio(results[new].cpu_microseconds, results[old].cpu_microseconds)
        findings[f"CPU for a text, now over {RELEASE}: {load}"] = cpu
    alone = bench.compare(ALONE, new, old, accuracy=False)
    findings[f"p50, now over {RELEASE}: {ALONE}"] = ratio(alone[new].medians, alone[old].medians)
    bench.report.findings(findings)
