"""`glyphgate fit`"""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.compare import MIN_ACCEPTED, NEW_IS_WORSE, MinAccepted
from glyphgate.cli.file_options import Map, reads_files
from glyphgate.errors import BundleError, DataError, SettingsError
from glyphgate.files import FileOptions, read_rows, read_texts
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
    data: Annotated[list[Path], typer.Argument(help="Labelled files, or queues.")],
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
        str | None,
        typer.Option(
            help="How a long text's windows merge by default: mean or any:LABEL.",
            show_default="mean",
        ),
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="Rules to ship in the bundle.")] = None,
    replaces: Annotated[
        Path | None,
        typer.Option(
            help="A bundle whose weights, name, rules and settings to start from. It stays as it "
            "is; the two are compared, and the exit code is 4 if the new one is worse."
        ),
    ] = None,
    renames: Map = None,
    min_accepted: MinAccepted = MIN_ACCEPTED,
    target_error: TargetErrors = None,
    top_k: TopK = None,
    require_promise: RequirePromise = False,
    accept_without_promise: AcceptWithoutPromise = False,
    *,
    reading: FileOptions,
) -> None:
    """Make a bundle from your own labels, in one step. Repeat the command to resume it."""
    from glyphgate.bundle.label_map import LabelMap
    from glyphgate.bundle.loading import Bundle, read_manifest
    from glyphgate.files.examples import as_examples
    from glyphgate.pipeline.reader import parse_aggregation
    from glyphgate.report.comparison import compare_bundles
    from glyphgate.report.comparison_view import print_comparison
    from glyphgate.report.terminal import console
    from glyphgate.settings import Settings
    from glyphgate_export.fitting.predecessor import Predecessor, comparable
    from glyphgate_export.training.data.corpus import gather, no_promise_on_teacher, task_of
    from glyphgate_export.training.progress import Display

    if not 0 < minutes <= _MOST_MINUTES:
        raise SettingsError(f"--minutes: give more than 0, and at most {_MOST_MINUTES:,}")
    targets, label_map, display = (
        Targets.parse(target_error or []),
        LabelMap.parse(renames),
        Display(),
    )
    name, old_labels = out.resolve().name, list[str]()
    with suppress(BundleError):  # callers know the bundle that is replaced by its name
        name = read_manifest(out).name
    if old := Predecessor(Bundle.open(replaces), label_map) if replaces else None:
        old.check_apart(out)
        name, old_labels = old.bundle.manifest.name, old.bundle.manifest.labels
        multi_label |= old.task.multi_label
        aggregation, rules = aggregation or old.aggregation, rules or old.bundle.rules_file
        accept_without_promise |= old.accepts_without_promise
        no_expert |= not (old.has_expert or source)

    known = label_map.known(old_labels)
    found = read_rows(data, reading, True, known, multi_label or None, teacher=True)
    own = task_of(as_examples(found, multi_label))
    known |= set(own.labels)
    given = read_rows([dev], reading, True, known, own.multi_label, teacher=True) if dev else []
    label_map.rename([*found, *given], old_labels)
    rows, texts = as_examples(found, own.multi_label), read_texts(unlabelled or [], reading)
    task, aggregation = task_of(rows), aggregation or "mean"
    if old:
        targets = old.targets(task.labels).overridden(target_error or [])
    targets = targets.with_top_k(top_k)
    dev_rows = as_examples(given, task.multi_label) if dev else None
    models = [Path(one) for one in (source, replaces) if one]
    corpus = gather(rows, dev_rows, models, display, target_error=targets.strictest)
    if require_promise and any(row.by_teacher for row in corpus.dev):
        raise DataError(f"--require-promise: {no_promise_on_teacher(targets.strictest)}")
    if old:
        old.check_rows(corpus, display)
    parse_aggregation(aggregation, task)
    targets.check(task.labels)
    if rules:
        label_map.rules(rules, task.labels)

    # Only now, so that a refusal of the files does not wait for torch.
    from glyphgate_export.exporting.exporter import ExportOptions
    from glyphgate_export.fitting.steps import Fit
    from glyphgate_export.fitting.summary import summary

    options = ExportOptions(
        name,
        targets,
        aggregation,
        rules=rules,
        label_map=label_map,
        require_promise=require_promise,
        accept_without_promise=accept_without_promise,
    )
    job = Fit(corpus, texts, out, options, source, not no_expert, minutes, display, old)
    job.run()
    print(read_manifest(out).gate.promise, *job.advice, "", sep="\n")
    console().print(summary(out, job.baseline, corpus.dev, targets))
    if replaces:
        folders, unseen = [replaces, out], comparable(corpus)
        report = compare_bundles(
            "the dev data", unseen, folders, Settings(), "", min_accepted, label_map
        )
        print_comparison(report, console())
        if not report.passes:
            print(f"\nWrote {out}, which fails the comparison. Keep serving {replaces}.")
            sys.exit(NEW_IS_WORSE)
    print(f"\nWrote {out}. Serve it with: glyphgate serve --model {shlex.quote(str(out))}")
