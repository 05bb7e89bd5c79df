"""`glyphgate classify`"""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glyphgate.cli.file_options import also_read, reads_files
from glyphgate.cli.flags import spelt
from glyphgate.cli.model_options import USUAL_SETTINGS, Aggregation, Model, runs_model
from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.errors import SettingsError
from glyphgate.files import FileOptions
from glyphgate.files.output import check_target
from glyphgate.files.parquet import is_parquet, require_pyarrow
from glyphgate.pipeline.columns import COLUMNS, checked_columns, usual_columns
from glyphgate.settings import Settings

if TYPE_CHECKING:
    from glyphgate.cli.classifying import Source

SOME_ROWS_FAILED = 3


@reads_files
@calls_server
@runs_model("gate", "corrections", *USUAL_SETTINGS)
def classify(
    texts: Annotated[
        list[str] | None,
        typer.Argument(help="Without these or --file, it reads lines of standard input."),
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="A data file, a folder, or a URL of Parquet parts; repeatable."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one answer a line.")] = False,
    out: Annotated[
        str,
        typer.Option(
            metavar="PATH",
            help="Write the rows and their answers to a .csv, .tsv, .jsonl, .xlsx or .parquet "
            "file, or Parquet parts to a folder/, where the same command resumes.",
        ),
    ] = "",
    columns: Annotated[
        str, typer.Option(help=f"What --out adds, with commas: {', '.join(COLUMNS)}.")
    ] = "",
    model: Model = None,
    aggregation: Aggregation = "",
    server: Annotated[str | None, server_option("HOST:PORT of a server to ask instead.")] = None,
    model_name: Annotated[str, server_option("Which of the server's models.")] = "",
    timeout: Annotated[float, server_option("Seconds for each call of up to 256 texts.")] = 120,
    *,
    settings: Settings,
    access: Access,
    reading: FileOptions,
) -> None:
    """Classify texts or files. Exits with 3 if some rows got no answer."""
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE, read_manifest
    from glyphgate.classifier import Classifier
    from glyphgate.cli.classifying import ClassifyRun

    if texts and file:
        raise SettingsError("give texts or --file, not both")
    if server is None:
        for name, value in {"model_name": model_name, **vars(access)}.items():
            if value and name != "api_key":  # which may come from the environment
                raise SettingsError(f"{spelt(name)} needs --server")
    elif model:
        raise SettingsError("--model is a folder here; with --server, choose one with --model-name")
    elif name := min(settings.model_fields_set, default=""):
        raise SettingsError(f"{spelt(name)} is the server's to set, so it cannot go with --server")

    if columns and not out:
        raise SettingsError("--columns needs --out")
    asked = checked_columns([*columns.replace(",", " ").split(), "error"]) if columns else None

    def added(reading: FileOptions) -> Sequence[str]:
        return asked or usual_columns(reading.remembered.level_separator)

    place, files = out.partition("?")[0] if "://" in out else out, file or []
    ending = Path(place).suffix.lower()
    is_folder = bool(out) and (not ending or place.endswith(("/", os.sep)) or Path(place).is_dir())
    if out and not is_folder and "://" not in out:
        others = also_read(reading, settings, access, bundles=[model or EXAMPLE_BUNDLE])
        check_target(Path(out), [*map(Path, files), *others])
    if server is None and (out or not texts):
        reading = reading.like(read_manifest(model or EXAMPLE_BUNDLE))
    if (is_folder or ending == ".parquet") and files and all(map(is_parquet, files)):
        given = {"server": server, "json": as_json, "skip_bad_rows": reading.skip_bad_rows}
        if name := next(filter(given.get, given), ""):
            raise SettingsError(f"{spelt(name)} cannot go with Parquet as both --file and --out")
        require_pyarrow()
        from glyphgate.offline.backfill import Backfill

        backfill = Backfill(files, reading, out, is_folder, added(reading))
        tally = backfill.run(model, settings, aggregation)
        tally.report(backfill.out.shown)
    elif is_folder or "://" in out:
        for one in files:
            if one != "-" and "://" not in one:
                Path(one).stat()  # a mistyped name is the likelier fault
        raise SettingsError(
            "--out is a folder or a URL, which takes only Parquet, from a Parquet --file; name a "
            "local file, such as answers.csv"
        )
    else:

        def prepare(reading: FileOptions) -> ClassifyRun:
            sources = [texts] if texts else [_source(one, reading) for one in files or ["-"]]
            return ClassifyRun(sources, reading, Path(out) if out else None, added(reading))

        if server is None:
            command = prepare(reading)
            with Classifier.open(model, settings) as classifier:
                ask = partial(classifier.classify_many, aggregation=aggregation)
                tally = command.run(ask, as_json)
        else:
            with access.connect(server, timeout) as client:
                served = [] if texts and not out else client.list_models()
                chosen = [one for one in served if model_name in ("", one.name)]
                command = prepare(reading.like(chosen[0]) if chosen else reading)
                call = partial(client.classify_many, model=model_name, aggregation=aggregation)
                tally = command.run(call, as_json)
    if tally.failed:
        sys.exit(SOME_ROWS_FAILED)


def _source(given: str, reading: FileOptions) -> "Source":
    if ("://" in given or Path(given).is_dir()) and is_parquet(given):
        require_pyarrow()
        from glyphgate.offline.parts import Dataset

        return Dataset(given, reading)
    return Path(given)
