"""`glyphgate classify`"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import reads_files
from glyphgate.cli.flags import spelt
from glyphgate.cli.model_options import USUAL_SETTINGS, Aggregation, Model, runs_model
from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.errors import SettingsError
from glyphgate.files import STANDARD_INPUT, FileOptions
from glyphgate.settings import Settings

SOME_ROWS_FAILED = 3


@reads_files
@calls_server
@runs_model("gate", "corrections", *USUAL_SETTINGS)
def classify(
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]...", help="Without these or --file, lines of input."),
    ] = None,
    file: Annotated[
        list[Path] | None,
        typer.Option(help="A CSV, TSV, JSON, xlsx, Parquet or text file, or a folder; repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one answer a line.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write the rows and their answers to a .csv or .tsv file.")
    ] = None,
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
    from glyphgate.classifier import Classifier
    from glyphgate.cli.classifying import Job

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

    job = Job([texts] if texts else file or [STANDARD_INPUT], reading, out)
    if server is None:
        with Classifier.open(model, settings) as classifier:
            failed = job.run(partial(classifier.classify_many, aggregation=aggregation), as_json)
    else:
        with access.connect(server, timeout) as client:
            ask = partial(client.classify_many, model=model_name, aggregation=aggregation)
            failed = job.run(ask, as_json)
    if failed:
        sys.exit(SOME_ROWS_FAILED)
