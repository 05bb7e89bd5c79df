"""`glyphgate evaluate`"""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli import model_options as options
from glyphgate.cli.file_options import reads_files
from glyphgate.errors import DataError, SettingsError
from glyphgate.files import FileOptions, read_rows


@reads_files
def evaluate(
    data: Annotated[Path, typer.Argument(help="A labelled file that the model has not seen.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page with plots.")] = None,
    models: Annotated[
        list[Path] | None,
        typer.Option(
            "--model", help="A bundle's folder; by default the example.", rich_help_panel="Model"
        ),
    ] = None,
    aggregation: options.Aggregation = "",
    rules: options.Rules = None,
    attention_threshold: options.AttentionThreshold = None,
    device: options.Device = None,
    threads: options.Threads = None,
    early_exit: options.EarlyExit = None,
    expert: options.Expert = None,
    *,
    reading: FileOptions,
) -> None:
    """Measure a model, alone and behind both gates, on a labelled file."""
    from glyphgate.bundle.fingerprints import warn_of_seen
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE, read_manifest
    from glyphgate.files.output import check_target
    from glyphgate.report.evaluation import Subject, evaluate_trial
    from glyphgate.report.evaluation_page import write_evaluation
    from glyphgate.report.evaluation_terminal import print_evaluation
    from glyphgate.report.terminal import console, print_json, progress_bar
    from glyphgate.report.trial import run_trial

    model, *others = models or [EXAMPLE_BUNDLE]
    if others:
        raise SettingsError("evaluate takes one --model; `glyphgate compare` sets two side by side")
    if html:
        check_target(html, [data])
    task = read_manifest(model).task
    rows = read_rows([data], reading, True, task.labels, task.multi_label)
    warn_of_seen(model, [row.text for row in rows])
    classifier = options.open_classifier(
        model,
        rules=rules,
        attention_threshold=attention_threshold,
        device=device,
        threads=threads,
        early_exit=early_exit,
        expert=expert,
    )
    with classifier, progress_bar(console(stderr=True)) as bar:
        advance = partial(bar.advance, bar.add_task("Evaluating", total=len(rows)))
        try:
            trial = run_trial(classifier, rows, aggregation, advance)
        except DataError as error:
            raise DataError(f"{data}: {error}") from error

    manifest, version = classifier.bundle.manifest, classifier.bundle.version
    subject = Subject(
        data.name, manifest.name, version, aggregation or manifest.windows.aggregation
    )
    report = evaluate_trial(trial, subject, classifier.bundle.gate)
    if html:  # first, since a reader such as `head` may cut the printing short
        write_evaluation(report, html)
    if as_json:
        print_json(asdict(report), indent=2)
    else:
        print_evaluation(report, console())
