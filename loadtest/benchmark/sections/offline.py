"""A folder of Parquet parts through the command, Spark and Ray, beside the bare pipeline."""

import random
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import psutil

from loadtest.benchmark.bench import Bench
from loadtest.offline.engines import local_variables
from loadtest.processes import LoadTestError, Process, start

PARTS = 10
Command = Sequence[str | Path]


@dataclass
class Cost:
    """Of a job and all that it starts, start-up included."""

    cpu_seconds: dict[int, float] = field(default_factory=dict)
    megabytes: float = 0.0
    seconds: float = 0.0

    @property
    def cpu(self) -> float:
        return sum(self.cpu_seconds.values())

    def look_at(self, job: Process, seconds: float) -> None:
        with suppress(psutil.Error, OSError, IndexError):  # a process has just ended
            self.seconds = seconds
            self.cpu_seconds |= job.cpu_seconds()
            self.megabytes = max(self.megabytes, job.peak_megabytes())


def measure(bench: Bench) -> None:
    bundle, rows = bench.workload.bundle, bench.rows
    folder = Path(bench.start(tempfile.TemporaryDirectory()))
    _write(folder, [example.text for example in bench.workload.examples], rows)

    def command(source: str) -> Command:
        places = f"--file={folder / source}", f"--out={folder}/{source}-answers/"
        flags = f"--model={bundle}", "--device=cpu", "--threads=1"
        return sys.executable, "-m", "glyphgate", "classify", *places, *flags

    def job(way: str, source: str) -> Command:
        script = sys.executable, "-m", "loadtest.offline.jobs"
        return *script, way, bundle, folder / source, folder / way

    # Side by side, so that both meet the machine at the same speed.
    costs = _run({"bare pipeline": job("bare", "lines"), "command": command("parts")})
    tenth = _run({"tenth": command("parts/day=0")})["tenth"]
    for way, library in ("spark", "pyspark"), ("ray", "ray"):
        if find_spec(library):
            costs |= _run({way.title(): job(way, "parts")})
        else:
            bench.report.write(f"Skipped {way.title()}: it needs the extra `{way}`.")
    bench.report.table(
        [f"{rows:,} rows", "Rows a CPU second", "Over the command", "Seconds", "Peak MB"],
        (
            [
                *(name, f"{rows / cost.cpu:,.0f}", f"{costs['command'].cpu / cost.cpu:.2f}×"),
                *(f"{cost.seconds:,.0f}", f"{cost.megabytes:,.0f}"),
            ]
            for name, cost in costs.items()
        ),
    )
    bench.report.findings({"Peak MB of the command on a tenth": f"{tenth.megabytes:,.0f}"})


def _write(folder: Path, corpus: Sequence[str], rows: int) -> None:
    """Each text is made of halves of two, so that the cache does not help."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    chance, corpus = random.Random(0), [" ".join(text.split()) for text in corpus]
    pairs = zip(chance.choices(corpus, k=rows), chance.choices(corpus, k=rows), strict=True)
    texts = [one[: len(one) // 2] + other[len(other) // 2 :] for one, other in pairs]
    (folder / "lines").write_text("\n".join(texts), encoding="utf-8")
    for day in range(PARTS):
        own = range(day * rows // PARTS, (day + 1) * rows // PARTS)
        (part := folder / f"parts/day={day}/part-0.parquet").parent.mkdir(parents=True)
        pq.write_table(pa.table({"id": own, "text": texts[own.start : own.stop]}), part)


def _run(commands: dict[str, Command]) -> dict[str, Cost]:
    with ExitStack() as stack:
        variables, began = stack.enter_context(local_variables()), time.monotonic()
        jobs = {name: stack.enter_context(start(one, variables)) for name, one in commands.items()}
        costs = {name: Cost() for name in jobs}
        while running := [name for name, job in jobs.items() if job.popen.poll() is None]:
            for name in running:
                costs[name].look_at(jobs[name], time.monotonic() - began)
            time.sleep(0.25)
        for name, job in jobs.items():
            if job.popen.returncode:
                raise LoadTestError(f"{name}: exit code {job.popen.returncode}:\n{job.tail()}")
    return costs
