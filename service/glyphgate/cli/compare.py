"""`glyphgate compare`"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import Map, also_read, reads_files
from glyphgate.cli.model_options import Aggregation, AsJson, Html, runs_model
from glyphgate.errors import DataError, SettingsError
from glyphgate.files import FileOptions, read_any, read_rows
from glyphgate.files.examples import has_label_column, warn_of_repeats
from glyphgate.settings import Settings

NEW_IS_WORSE = 4
MIN_ACCEPTED = 0.7
MinAccepted = Annotated[
    float,
    typer.Option(min=0, max=1, help="The share of the old gate's count that the new must accept."),
]


@reads_files
@runs_model("rules", "device", "threads", "expert")
def compare(
    data: Annotated[
        Path, typer.Argument(help="Rows that neither model has seen, best with labels.")
    ],
    model: Annotated[
        list[Path],
        typer.Option(help="The old bundle, and again for the new one.", rich_help_panel="Model"),
    ],
    as_json: AsJson = False,
    html: Html = None,
    aggregation: Aggregation = "",
    min_accepted: MinAccepted = MIN_ACCEPTED,
    renames: Map = None,
    *,
    settings: Settings,
    reading: FileOptions,
) -> None:
    """Set two bundles side by side. Exits with 4 if the new model or its gate is worse."""
    from glyphgate.bundle.label_map import LabelMap
    from glyphgate.bundle.loading import read_manifest
    from glyphgate.files.output import check_target
    from glyphgate.report.comparison import compare_bundles
    from glyphgate.report.comparison_view import print_comparison, write_comparison
    from glyphgate.report.terminal import console, print_json

    if len(model) != 2:
        raise SettingsError("give --model twice: first the old bundle, then the new one")
    if html:
        check_target(html, [data, *also_read(reading, settings, bundles=model)])
    old, new = map(read_manifest, model)
    tasks, reading = (
        [old.task, new.task],
        reading.like(new if new.fields or new.level_separator else old),
    )
    known = {label for task in tasks for label in task.labels}
    label_map = LabelMap.parse(renames).with_levels(reading.remembered.level_separator)
    rows = read_any(data, reading, label_map.known(known), any(task.multi_label for task in tasks))
    if rows[0].labels is None and has_label_column(data, reading):
        rows = read_rows([data], reading, labelled=True)  # it says why no label can be read
    label_map.rename(rows, known)
    given = {label for row in rows for label in row.labels or ()}
    if given and given.isdisjoint(label_map.each(known)):
        raise DataError(
            f"{data}: neither model has any of its labels; check --label-column and --label-names"
        )
    warn_of_repeats(rows, str(data))
    report = compare_bundles(data.name, rows, model, settings, aggregation, min_accepted, label_map)
    if html:  # first, since a reader such as `head` may cut the printing short
        write_comparison(report, html)
    if as_json:
        print_json(asdict(report) | {"passes": report.passes}, indent=2)
    else:
        print_comparison(report, console())
    if not report.passes:
        sys.exit(NEW_IS_WORSE)
