"""A pretrained classifier, served by glyphgate and behind Triton."""

from glyphgate.bundle.loading import read_manifest
from loadtest.benchmark.bench import Bench, Skipped
from loadtest.benchmark.peer_servers import Peer, Setting, triton
from loadtest.benchmark.report import ratio
from loadtest.benchmark.workload import Load

# Few texts, since each takes tens of milliseconds.
LOAD = Load(callers=16, sample=120)


def measure(bench: Bench) -> None:
    if not (bench.bert and bench.bert_bundle):
        raise Skipped("it needs --bert and --bert-bundle")
    cores, labels = bench.workload.cores, read_manifest(bench.bert_bundle).labels
    settings = [Setting(cores, 1), Setting(1, cores), Setting(cores, 1, batch=4, padded=True)]
    source = {"folder": str(bench.bert)}
    graph = source | {"bundle": str(bench.bert_bundle)}
    peers = [
        bench.fastest(peer, settings, LOAD)[0]
        for peer in (
            Peer("Triton, transformers in fp32", triton, "bert:Transformers", source, labels),
            Peer("Triton, our int8 graph", triton, "bert:Int8Graph", graph, labels),
        )
    ]
    ours = bench.glyphgate("glyphgate", bundle=bench.bert_bundle)
    results = bench.compare(LOAD, ours, *peers)
    bench.report.findings(
        {
            f"Texts/s over {one.name}": ratio(results[ours].rates, results[one].rates)
            for one in peers
        }
    )
