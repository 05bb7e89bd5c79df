"""One bundle's tables: served under three loads, then with no server."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import torch

from glyphgate.bundle.loading import Bundle
from glyphgate.engine.engine import Device, Engine
from glyphgate.engine.runner import CUDA_THREADS
from glyphgate.files import Example
from glyphgate.server.workers.count import gpu_workers
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged
from loadtest.benchmark import our_servers
from loadtest.benchmark.report import Report, ratio, spread
from loadtest.benchmark.rival import Rival, Turn, in_turns
from loadtest.benchmark.workload import ALONE, Load, Workload
from loadtest.gpu.activity import Activity
from loadtest.gpu.bert import transformers_runner
from loadtest.gpu.unserved import batches_of, differing_labels, first_windows, texts_per_second

# Many connections, since each goes to one worker at random.
CALLERS = Load(callers=256, sample=4096, connections=32)
BATCHES = Load(callers=32, sample=8192, texts_per_call=128, connections=32)
COMPARED_LABELS = 3000


@dataclass(frozen=True, eq=False)
class _Watched(Rival):
    activity: dict[Load, Activity] = field(default_factory=dict)

    def run(self, examples: list[Example], load: Load, seconds: float = 0.0) -> Turn:
        with self.activity.setdefault(load, Activity()).watching():
            return super().run(examples, load, seconds)


def measure(workload: Workload, device: Device, report: Report, bert: Path | None = None) -> None:
    findings: dict[str, str] = {}
    served = _served(workload, device, report, findings)
    bundle = Bundle.open(workload.bundle)
    windows = first_windows(bundle, [example.text for example in workload.sample(BATCHES.sample)])
    rows: list[list[str]] = []

    def alone(name: str, run: Callable[[Ragged], object], pads: bool, threads: int) -> None:
        batches, activity = batches_of(windows, backend.costs.efficient_tokens, pads), Activity()
        texts_per_second(run, batches, 0, 1)  # so that every shape has been met
        with activity.watching():
            rates = [
                texts_per_second(run, batches, workload.seconds, threads)
                for _ in range(workload.turns)
            ]
        rows.append([name, spread(rates), str(activity)])
        findings[f"Texts/s in batch calls, over {name}"] = ratio(served, rates)

    with closing(Engine(device, Settings())) as engine:
        backend = engine.open_backend(bundle)
        pads = backend.costs.pads
        alone(f"the {'padded' if pads else 'packed'} backend", backend.run, pads, CUDA_THREADS)
        compared = windows[:COMPARED_LABELS]
        differing = differing_labels(backend, bundle, compared)
    findings["Labels that differ from the CPU's fp32"] = f"{differing} of {len(compared):,}"
    if bert and device.kind == "cuda" and not torch.cuda.is_available():
        report.write("transformers is left out, because this PyTorch has no CUDA.")
    elif bert:
        name = "transformers in fp16, sorted by length"
        alone(name, transformers_runner(bert, device.kind), pads=True, threads=1)
    report.table(["With no server", "Texts/s", "GPU busy"], rows)
    report.findings(findings)


def _served(
    workload: Workload, device: Device, report: Report, findings: dict[str, str]
) -> list[float]:
    """Returns the GPU's rates in batch calls. The CPU gets as many workers as a GPU does."""
    with ExitStack() as running:

        def start(name: str, device: str, *flags: str) -> _Watched:
            model = f"--model={workload.bundle}"
            one = running.enter_context(our_servers.current(name, model, *flags, device=device))
            if fallback := [line for line in one.process.log().splitlines() if "padded" in line]:
                report.write(f"The server took the padded graph: `{fallback[0]}`")
            return _Watched(name, one.process, one.address, one.unary, one.batch)

        gpu = start(device.kind, device.kind)
        padded = start(f"{device.kind}, `--no-packed`", device.kind, "--no-packed")
        cpu = start("the host's CPU", "cpu", f"--workers={gpu_workers()}")
        for load in (ALONE, CALLERS, BATCHES):
            results = in_turns(workload, load, [gpu, padded, cpu])
            report.results(str(load).capitalize(), results.values(), accuracy=False)
            for other in (cpu, padded):
                ours, theirs = results[gpu], results[other]
                if load is ALONE:
                    name, value = "Median latency", ratio(ours.medians, theirs.medians)
                else:
                    name, value = "Texts/s", ratio(ours.rates, theirs.rates)
                findings[f"{name} over {other.name}: {load}"] = value
            findings[f"GPU busy: {load}"] = str(gpu.activity[load])
    return results[gpu].rates
