"""`glyphgate feedback`"""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.classify import SOME_ROWS_FAILED
from glyphgate.cli.file_options import reads_files
from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table
from glyphgate.files.review_queue import RECEIPTS_COLUMN
from glyphgate.files.spelling import respellings
from glyphgate.text.display import visible


@reads_files
@calls_server
def feedback(
    file: Annotated[
        Path, typer.Argument(help="A file of `glyphgate review`, with labels filled in.")
    ],
    server: Annotated[str, server_option("HOST:PORT of the server.")] = "127.0.0.1:50051",
    *,
    access: Access,
    reading: FileOptions,
) -> None:
    """Send reviewed rows to a server, which holds its promise to the audited ones."""
    from glyphgate_client import InvalidInput, UnknownModel

    with open_table(file, reading, labelled=True) as table:
        rows = [row for row in table.rows if row.labels is not None or row.problem]
    if RECEIPTS_COLUMN not in table.columns:
        raise DataError(
            f"{file}: has no column {RECEIPTS_COLUMN}; give a file that `glyphgate review` wrote"
        )
    if not rows:
        raise DataError(f"{file}: no row has a label yet")
    tally: Counter[str] = Counter()
    with access.connect(server, timeout=30) as client:
        known = {label for model in client.list_models() for label in model.labels}
        spelt = respellings(Counter(label for row in rows for label in row.labels or ()), known)
        for row in rows:
            receipts = "".join(row.cells[table.columns.index(RECEIPTS_COLUMN) :][:1]).split()
            problem = row.problem or "it has no receipt" * (not receipts)
            try:
                for receipt in [] if problem else receipts:
                    found = client.feedback(
                        receipt, [spelt.get(one, one) for one in row.labels or ()]
                    )
                    tally.update(sent=1, wrong=not found.right, repeats=not found.counted)
            except (InvalidInput, UnknownModel) as error:
                problem = str(error)
            if problem:
                tally["failed"] += 1
                print(visible(f"error: {file}: {row.place}: {problem}"), file=sys.stderr)
    print(
        f"Sent feedback on {tally['sent']:,} answers: {tally['wrong']:,} were wrong, and the "
        f"server already had {tally['repeats']:,}. Rows refused: {tally['failed']:,}."
    )
    if tally["failed"]:
        sys.exit(SOME_ROWS_FAILED)
