"""`glyphgate feedback`"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.classify import SOME_ROWS_FAILED
from glyphgate.cli.file_options import reads_files
from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.errors import DataError
from glyphgate.files import FileOptions, Row, Table, open_table
from glyphgate.files.review_queue import DRAW_COLUMN, RECEIPTS_COLUMN, words_under
from glyphgate.files.spelling import respellings
from glyphgate.files.table import listed, warn
from glyphgate.text.display import visible

_CALLERS = 32  # verdicts that arrive together share a write to the disk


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
    from glyphgate_client import FeedbackResult, InvalidInput, UnknownModel

    with open_table(file, reading, labelled=True) as table:
        every_row = list(table.rows)
    if RECEIPTS_COLUMN not in table.columns:
        raise DataError(
            f"{file}: has no column {RECEIPTS_COLUMN}; give a file that `glyphgate review` wrote"
        )
    if not (rows := [row for row in every_row if row.labels is not None or row.problem]):
        raise DataError(f"{file}: no row has a label yet")
    tally, refused = Counter[str](), dict[str, str]()
    with access.connect(server, timeout=30) as client, ThreadPoolExecutor(_CALLERS) as pool:
        known = {label for model in client.list_models() for label in model.labels}
        spelt = respellings(Counter(label for row in rows for label in row.labels or ()), known)

        def send(row: Row, receipt: str) -> FeedbackResult | str:
            """Gives the result, or why the row is refused."""
            if row.problem or not receipt:
                return row.problem or "it has no receipt"
            labels = [spelt.get(one, one) for one in row.labels or ()]
            try:
                return client.feedback(receipt, labels, draw=_draw(table, row))
            except (InvalidInput, UnknownModel) as error:
                return str(error)

        sending = [
            (row, one) for row in rows for one in words_under(RECEIPTS_COLUMN, table, row) or [""]
        ]
        results = pool.map(lambda pair: send(*pair), sending)
        for (row, _), found in zip(sending, results, strict=True):
            if isinstance(found, str):
                refused[row.place] = found
            else:
                tally.update(sent=1, wrong=not found.right, unknown=found.unknown_audit)
                tally.update(repeats=not (found.counted or found.unknown_audit))
    for place, cause in refused.items():
        print(visible(f"error: {file}: {place}: {cause}"), file=sys.stderr)
    print(
        f"Sent feedback on {tally['sent']:,} answers: {tally['wrong']:,} were wrong, and the "
        f"server already had {tally['repeats']:,}. Rows refused: {len(refused):,}."
    )
    if blank := sum(row.labels is None and bool(_draw(table, row)) for row in every_row):
        print(
            f"Rows of audits with no label: {blank:,}. `glyphgate status` says what the rest show."
        )
    if new := {spelt.get(one, one) for row in rows for one in row.labels or ()} - known:
        warn(
            f"no model has the labels {listed(sorted(new))}, so their answers count as wrong. If "
            "one is a slip, mend it and send the file again"
        )
    if tally["unknown"]:
        warn(
            f"{tally['unknown']:,} audits do not count, because this server's ledger lacks them. "
            "They have expired, or were drawn with another ledger or by an earlier release"
        )
    if refused:
        sys.exit(SOME_ROWS_FAILED)


def _draw(table: Table, row: Row) -> str:
    return "".join(words_under(DRAW_COLUMN, table, row))
