"""What each server carries when its model takes no time: the limit that a GPU would meet."""

from loadtest.benchmark.bench import Bench
from loadtest.benchmark.our_servers import RELEASE, release
from loadtest.benchmark.peer_servers import Peer, Setting, triton
from loadtest.benchmark.report import ratio
from loadtest.benchmark.workload import ALONE, BATCHES, CROWD, UNARY


def measure(bench: Bench) -> None:
    cores = bench.workload.cores
    batches = 1, UNARY.callers, CROWD.callers
    settings = [Setting(count, 1, batch) for count in (1, cores) for batch in batches]
    peers = bench.fastest(Peer("Triton", triton, "models:Empty", {}, [""]), settings, UNARY, CROWD)
    new, old = bench.glyphgate("glyphgate", empty=True), bench.start(release(empty=True))
    findings = {}
    for load, triton_for in (ALONE, []), (UNARY, peers[:1]), (CROWD, peers[1:]), (BATCHES, []):
        results = bench.compare(load, new, old, *triton_for, accuracy=False)
        cpu = ratio(results[new].cpu_microseconds, results[old].cpu_microseconds)
        findings[f"CPU for a text, over {RELEASE}: {load}"] = cpu
        for peer in triton_for:
            rate = ratio(results[new].rates, results[peer].rates)
            findings[f"Texts/s over {peer.name}: {load}"] = rate
    bench.report.findings(findings)
