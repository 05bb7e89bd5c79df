"""What the ledger, the journal and a shadow cost at full load."""

import tempfile

import numpy as np

from glyphgate.bundle.loading import read_manifest
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.report import ratio
from loadtest.benchmark.workload import BATCHES, UNARY


def measure(bench: Bench) -> None:
    bundle, folder = bench.workload.bundle, bench.start(tempfile.TemporaryDirectory())
    plain = bench.glyphgate("plain")
    journal = bench.glyphgate("journal, 2% audited", f"--journal={folder}", "--audit-share=0.02")
    ledger = bench.glyphgate("ledger, 2% audited", "--audit-share=0.02")
    shadow = bench.glyphgate("shadow", f"--shadow={read_manifest(bundle).name}={bundle}")
    findings = {}
    for load in UNARY, BATCHES:
        results = bench.compare(load, plain, ledger, journal, shadow, accuracy=False)
        findings[f"Texts/s with audits, over plain: {load}"] = ratio(
            results[ledger].rates, results[plain].rates
        )
        findings[f"Texts/s with the journal and audits, over plain: {load}"] = ratio(
            results[journal].rates, results[plain].rates
        )
        slowest = [
            [float(np.percentile(turn.latencies, 99)) for turn in results[one].turns]
            for one in (shadow, plain)
        ]
        findings[f"p99 with a shadow, over plain: {load}"] = ratio(*slowest)
    findings["Journal records dropped"] = (
        f"{journal.server.metrics().total('journal_records_total', result='dropped'):,.0f}"
    )
    bench.report.findings(findings)
