"""`glyphgate ablate`"""

import json
import random
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import also_read, reads_files
from glyphgate.files import FileOptions, RowFormat, read_examples
from glyphgate.files.output import check_target


@reads_files
def ablate(
    data: Annotated[Path, typer.Argument(help="A labelled file.")],
    model: Annotated[
        Path | None, typer.Option(help="A bundle or training folder; by default the example.")
    ] = None,
    rows: Annotated[
        int, typer.Option(min=1, help="Of a longer file, read a sample of this many rows.")
    ] = 1000,
    html: Annotated[Path | None, typer.Option(help="Also write a heat map to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    *,
    reading: FileOptions,
) -> None:
    """Switch off each attention head in turn, and show the accuracy lost beside its entropy."""
    from rich.console import Console

    from glyphgate.bundle.loading import EXAMPLE_BUNDLE
    from glyphgate_export.analysis.ablation import ablate_heads
    from glyphgate_export.analysis.views import ablation_table, write_ablation_page
    from glyphgate_export.exporting.sources import load_source
    from glyphgate_export.training.hardware import pick_device
    from glyphgate_export.training.progress import Display

    if html:
        check_target(html, [data, *also_read(reading, bundles=[model])])
    model, processor = model or EXAMPLE_BUNDLE, pick_device(device)
    checkpoint = load_source(model)
    reading = reading.like(RowFormat.recorded_in(checkpoint.training))
    examples = read_examples([data], reading, checkpoint.labels, checkpoint.task.multi_label)
    sample = random.Random(0).sample(examples, min(rows, len(examples)))
    with Display().bar(len(sample)) as advance:
        ablation = ablate_heads(checkpoint, sample, processor, lambda done: advance(done, "rows"))
    if html:  # first, since a reader such as `head` may cut the printing short
        write_ablation_page(html, ablation, model.resolve().name, data.name)
    if as_json:
        print(json.dumps(asdict(ablation)))
    else:
        Console().print(ablation_table(ablation))
