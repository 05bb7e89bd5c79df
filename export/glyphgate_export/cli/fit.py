"""`glyphgate fit`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.compare import MIN_ACCEPTED, NEW_IS_WORSE, MinAccepted
from glyphgate.cli.file_options import Map, reads_files
from glyphgate.files import FileOptions
from glyphgate_export.cli.gate_options import (
    PANEL,
    AcceptWithoutPromise,
    ExpertShare,
    MultiLabel,
    RequirePromise,
    TargetErrors,
    TopK,
)
from glyphgate_export.training.options import DEFAULT_START


@reads_files
def fit(
    data: Annotated[list[Path], typer.Argument(help="Labelled files, or queues.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder. The work is kept in OUT.work.")],
    dev: Annotated[
        Path | None,
        typer.Option(help="Labelled rows that alone carry the promise, and are not learnt."),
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
    expert_share: ExpertShare = None,
    minutes: Annotated[
        float,
        typer.Option(help="The longest that it should take. It says what it leaves out for that."),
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
            help="A bundle whose name, rules and settings to keep. It stays as it "
            "is; the two are compared, and the exit code is 4 if the new one is worse."
        ),
    ] = None,
    renames: Map = None,
    min_accepted: MinAccepted = MIN_ACCEPTED,
    target_error: TargetErrors = None,
    top_k: TopK = None,
    require_promise: RequirePromise = False,
    accept_without_promise: AcceptWithoutPromise = False,
    fixed_labels: Annotated[
        bool,
        typer.Option(
            "--fixed-labels",
            help="Every text has one of these labels, so hold nothing back for fear of new ones.",
            rich_help_panel=PANEL,
        ),
    ] = False,
    *,
    reading: FileOptions,
) -> None:
    """Make a bundle from your own labels, in one step. Repeat the command to resume it."""
    from glyphgate.bundle.label_map import LabelMap
    from glyphgate.report.comparison_view import print_comparison
    from glyphgate.report.levels import level_grid
    from glyphgate.report.terminal import console, table
    from glyphgate_export.fitting import api

    fitted = api.fit(
        data,
        out,
        dev=dev,
        unlabelled=unlabelled or (),
        pretrained=source,
        expert=not no_expert,
        expert_share=expert_share,
        minutes=minutes,
        target_error=target_error,
        top_k=top_k,
        require_promise=require_promise,
        accept_without_promise=accept_without_promise,
        fixed_labels=fixed_labels,
        multi_label=multi_label,
        aggregation=aggregation,
        rules=rules,
        replaces=replaces,
        renames=LabelMap.parse(renames).names,
        min_accepted=min_accepted,
        reading=reading,
    )
    print(fitted.promise, *fitted.notes, "", sep="\n")
    rows = "rows, each left out" if fitted.cross_validated else "dev rows"
    accuracy = "Agrees with the teacher" if fitted.by_teacher else "Accuracy"
    grid = table(f"On {fitted.rows:,} {rows}", "Accepted", accuracy)
    for name, accepted, right in (
        ("TF-IDF, the baseline", fitted.baseline_accepted, fitted.baseline_accuracy),
        ("This bundle", fitted.accepted, fitted.accuracy),
    ):
        grid.add_row(name, f"{accepted:.0%}", f"{right:.1%}")
    console().print(grid)
    if fitted.levels:
        console().print(level_grid(fitted.levels))
    if fitted.comparison:
        print_comparison(fitted.comparison, console())
    elif replaces:
        print(
            f"\n{replaces} has learnt every row, so only labels and shares accepted were compared."
        )
    if not fitted.passes:
        kept = f" {out} stays as it was." * (fitted.bundle != out)
        print(
            f"\nWrote {fitted.bundle}, which fails the comparison.{kept} Keep serving {replaces}."
        )
        sys.exit(NEW_IS_WORSE)
    serve = f" Serve it with: glyphgate serve --model {shlex.quote(str(out))}"
    print(f"\nWrote {out}.{serve if fitted.accepted else ''}\n{fitted.recommendation}")
