"""The command behind `make benchmark-gpu`."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import onnxruntime
import typer

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from glyphgate.engine.engine import Device
from glyphgate.files import read_examples
from glyphgate.settings import Settings
from loadtest.benchmark.report import Report
from loadtest.benchmark.workload import Workload
from loadtest.command import run_command
from loadtest.gpu.bert import export_bert, save_random_bert
from loadtest.gpu.measure import measure


def benchmark(
    corpus: Annotated[Path, typer.Argument(help="A labelled data file, of some thousand rows.")],
    bert: Annotated[
        Path | None,
        typer.Option(help="A transformers classifier; by default a BERT-base of random weights."),
    ] = None,
    cpu: Annotated[bool, typer.Option(help="Try the script with the CPU as the GPU.")] = False,
    out: Annotated[Path, typer.Option(help="The results' file.")] = Path("build/benchmark-gpu.md"),
    turns: Annotated[int, typer.Option(min=1, help="Turns behind each row.")] = 3,
    seconds: Annotated[float, typer.Option(min=0, help="The least time of a turn.")] = 4,
    texts: Annotated[int | None, typer.Option(min=1, help="Use only this many texts.")] = None,
) -> None:
    """Measure the example and a BERT on a GPU, beside the CPU, the backend and transformers."""
    device = Device.choose(Settings(device="cpu" if cpu else "cuda"), EXAMPLE_BUNDLE)
    workload = Workload(EXAMPLE_BUNDLE, read_examples([corpus]), turns, seconds)
    workload = replace(workload, examples=workload.sample(texts)) if texts else workload
    report, sample = Report(out), [example.text for example in workload.examples]
    report.write(
        f"- Device: {device.kind} ({device.note}), with {workload.cores} CPU cores\n"
        f"- ONNX Runtime: {onnxruntime.__version__}\n"
        f"- Corpus: {corpus.name}, {len(sample):,} texts\n"
        f"- Turns: {turns} for each row, of at least {seconds:g} s"
    )
    report.write("## The example")
    measure(workload, device, report)
    report.write(f"## {bert or 'A BERT-base of random weights, whose labels mean nothing'}")
    with tempfile.TemporaryDirectory() as scratch:
        bert = bert or save_random_bert(Path(scratch, "bert"), sample)
        bundle = export_bert(bert, Path(scratch, "bundle"), sample)
        measure(replace(workload, bundle=bundle), device, report, bert)


if __name__ == "__main__":
    run_command(benchmark)
