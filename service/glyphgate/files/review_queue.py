"""A file that `glyphgate review` wrote, and people have filled in."""

from collections.abc import Iterator, Sequence

from glyphgate.files.table import Row, Table, warn

RECEIPTS_COLUMN, SPLIT_COLUMN, DRAW_COLUMN = "receipts", "split", "draw"
_MOST_BLANK_DEV_ROWS = 0.1


def as_review_queue(table: Table) -> Table:
    """Its blank labels are work not yet done. Any other table stays as it is."""

    def rows(source: Iterator[Row]) -> Iterator[Row]:
        for row in source:
            if RECEIPTS_COLUMN in table.columns:  # those of a JSON file come with its rows
                table.partly_labelled = True
                marks = "".join(words_under(SPLIT_COLUMN, table, row))
                row.split = "dev" if marks.lower() == "dev" else "train"
            yield row

    table.rows = rows(table.rows)
    return table


def words_under(column: str, table: Table, row: Row) -> list[str]:
    """With those of the columns that it overflows into, such as "receipts 2"."""
    cells = zip(table.columns, row.cells, strict=False)
    own = (cell for name, cell in cells if name.rstrip("0123456789").strip().lower() == column)
    return " ".join(own).split()


def warn_of_blank_dev_rows(rows: Sequence[Row], name: str) -> None:
    blank = [row.labels is None for row in rows if row.split == "dev"]
    if sum(blank) > _MOST_BLANK_DEV_ROWS * len(blank):
        warn(
            f"{name}: {sum(blank):,} of its {len(blank):,} dev rows have no label. If reviewers "
            "skipped the hard rows or the right ones, the rest are no uniform sample, and cannot "
            "carry a promise"
        )
