"""`glyphgate fit`"""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import reads_files
from glyphgate.errors import BundleError, SettingsError
from glyphgate.files import FileOptions, read_examples, read_texts
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.cli.gate_options import (
    AcceptWithoutPromise,
    MultiLabel,
    RequirePromise,
    TargetErrors,
    TopK,
)
from glyphgate_export.training.options import DEFAULT_START

_MOST_MINUTES = 100_000


@reads_files
def fit(
    data: Annotated[list[Path], typer.Argument(help="Labelled files.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder. The work is kept in OUT.work.")],
    dev: Annotated[
        Path | None,
        typer.Option(help="Labelled rows for the promise; by default some are held out."),
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(help="A file of texts like those to be served; repeatable.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", help="The pretrained model's folder or name.", show_default=DEFAULT_START
        ),
    ] = None,
    no_expert: Annotated[
        bool, typer.Option("--no-expert", help="Leave the pretrained model out of the bundle.")
    ] = False,
    minutes: Annotated[
        float, typer.Option(help="About how long it may take. It says what it leaves out for that.")
    ] = 15,
    multi_label: MultiLabel = False,
    aggregation: Annotated[
        str, typer.Option(help="How a long text's windows merge by default: mean or any:LABEL.")
    ] = "mean",
    rules: Annotated[Path | None, typer.Option(help="Rules to ship in the bundle.")] = None,
    target_error: TargetErrors = None,
    top_k: TopK = None,
    require_promise: RequirePromise = False,
    accept_without_promise: AcceptWithoutPromise = False,
    *,
    reading: FileOptions,
) -> None:
    """Make a bundle from your own labels, in one step. Repeat the command to resume it."""
    from glyphgate.bundle.loading import read_manifest
    from glyphgate.gate.rules.rule_set import RuleSet
    from glyphgate.pipeline.reader import parse_aggregation
    from glyphgate.report.terminal import console, table
    from glyphgate_export.training.corpus import gather, task_of
    from glyphgate_export.training.progress import Display

    if not 0 < minutes <= _MOST_MINUTES:
        raise SettingsError(f"--minutes: give more than 0, and at most {_MOST_MINUTES:,}")
    targets, display = Targets.parse(target_error or []).with_top_k(top_k), Display()
    rows = read_examples(data, reading, multi_label=multi_label or None)
    task, texts = task_of(rows), read_texts(unlabelled or [], reading)
    dev_rows = read_examples([dev], reading, task.labels, task.multi_label) if dev else None
    strictest = min([targets.overall, *targets.by_label.values()])
    corpus = gather(
        rows, dev_rows, [Path(source)] if source else [], display, target_error=strictest
    )
    parse_aggregation(aggregation, task)
    targets.check(task.labels)
    if rules:
        RuleSet.load(rules, task.labels)
    name = out.resolve().name
    with suppress(BundleError):  # callers know the bundle that is replaced by its name
        name = read_manifest(out).name

    # Only now, so that a refusal of the files does not wait for torch.
    from glyphgate_export.exporting.exporter import ExportOptions
    from glyphgate_export.fitting.steps import Fit
    from glyphgate_export.fitting.summary import measure_parts

    options = ExportOptions(
        name,
        targets,
        aggregation,
        rules=rules,
        require_promise=require_promise,
        accept_without_promise=accept_without_promise,
    )
    job = Fit(corpus, texts, out, options, source, not no_expert, minutes, display)
    job.run()
    parts = measure_parts(out, job.baseline, corpus.dev, targets)
    grid = table(f"On the {len(corpus.dev):,} dev rows", "Accuracy", "Accepted", "Texts a second")
    for part in parts:
        grid.add_row(
            part.name,
            f"{part.accuracy:.1%}",
            f"{part.accepted:.0%}",
            f"{part.texts_per_second:,.0f}",
        )
    print(read_manifest(out).gate.promise, *job.advice, "", sep="\n")
    console().print(grid)
    print(f"\nWrote {out}. Serve it with: glyphgate serve --model {shlex.quote(str(out))}")
