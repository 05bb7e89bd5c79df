"""`glyphgate evaluate`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import Map, also_read, reads_files
from glyphgate.cli.model_options import USUAL_SETTINGS, Aggregation, AsJson, Html, runs_model
from glyphgate.errors import DataError, SettingsError
from glyphgate.files import FileOptions, read_rows
from glyphgate.files.examples import warn_of_repeats
from glyphgate.files.table import warn
from glyphgate.settings import Settings


@reads_files
@runs_model(*USUAL_SETTINGS)
def evaluate(
    data: Annotated[Path, typer.Argument(help="A labelled file that the model has not seen.")],
    as_json: AsJson = False,
    html: Html = None,
    models: Annotated[
        list[Path] | None,
        typer.Option(
            "--model", help="A bundle's folder; by default the example.", rich_help_panel="Model"
        ),
    ] = None,
    aggregation: Aggregation = "",
    renames: Map = None,
    *,
    settings: Settings,
    reading: FileOptions,
) -> None:
    """Measure a model, alone and behind both gates, on a labelled file."""
    from glyphgate.bundle.fingerprints import warn_of_seen
    from glyphgate.bundle.label_map import LabelMap
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE, read_manifest
    from glyphgate.classifier import Classifier
    from glyphgate.files.output import check_target
    from glyphgate.report.evaluation import evaluate_trial
    from glyphgate.report.evaluation_view import print_evaluation, write_evaluation
    from glyphgate.report.terminal import console, print_json, progress_bar
    from glyphgate.report.trial import run_trial

    model, *others = models or [EXAMPLE_BUNDLE]
    if others:
        raise SettingsError("evaluate takes one --model; `glyphgate compare` sets two side by side")
    if html:
        check_target(html, [data, *also_read(reading, settings, bundles=[model])])
    manifest = read_manifest(model)
    label_map = LabelMap.parse(renames).with_levels(manifest.level_separator)
    task, reading = manifest.task, reading.like(manifest)
    rows = read_rows([data], reading, True, label_map.known(task.labels), task.multi_label)
    label_map.rename(rows, task.labels)
    warn_of_seen(model, [row.text for row in rows])
    warn_of_repeats(rows, str(data))
    if chosen := sum(row.split == "train" for row in rows):
        warn(
            f"{data}: {chosen:,} of its {len(rows):,} rows are not dev rows, and so no uniform "
            "sample of the traffic. To judge the promise, keep only the rows with dev under split"
        )
    rules = label_map.rules(settings.rules, task.labels) if settings.rules else None
    classifier = Classifier.open(model, settings, rules)
    with classifier, progress_bar("Evaluating", len(rows)) as advance:
        try:
            trial = run_trial(classifier, rows, aggregation, advance, label_map)
        except DataError as error:
            raise DataError(f"{data}: {error}") from error
    report = evaluate_trial(trial, data.name, classifier, aggregation)
    if html:  # first, since a reader such as `head` may cut the printing short
        write_evaluation(report, html)
    if as_json:
        print_json(asdict(report), indent=2)
    else:
        print_evaluation(report, console())
