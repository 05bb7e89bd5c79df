"""A file that `glyphgate review` or `glyphgate label` wrote, and people have filled in."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from glyphgate.files.columns import Column
from glyphgate.files.labels import LabelError, parse_labels
from glyphgate.files.table import Row, Table, warn

RECEIPTS_COLUMN, SPLIT_COLUMN, DRAW_COLUMN = "receipts", "split", "draw"
TEACHER_COLUMN = "teacher_label"
_MOST_BLANK_DEV_ROWS = 0.1


def as_review_queue(table: Table, label: Column) -> Table:
    """Its blank labels are work not yet done. Any other table stays as it is."""
    is_teachers = bool(label.candidates([TEACHER_COLUMN]))

    def rows(source: Iterator[Row]) -> Iterator[Row]:
        columns, width = set[str](), 0
        for row in source:
            if width != len(table.columns):  # those of a JSON file come with its rows
                columns, width = set(map(_plain, table.columns)), len(table.columns)
            if has_teacher := TEACHER_COLUMN in columns:
                row.teacher_labels, row.by_teacher = _teachers(table, row), is_teachers
            if has_teacher or RECEIPTS_COLUMN in table.columns:
                table.partly_labelled = True
                if SPLIT_COLUMN in columns or RECEIPTS_COLUMN in table.columns:
                    marks = "".join(words_under(SPLIT_COLUMN, table, row))
                    row.split = "dev" if marks.lower() == "dev" else "train"
            yield row

    table.rows = rows(table.rows)
    return table


def _plain(column: str) -> str:
    return "_".join(column.lower().split())


def _teachers(table: Table, row: Row) -> tuple[str, ...] | None:
    for name, cell in zip(table.columns, row.cells, strict=False):
        if _plain(name) == TEACHER_COLUMN:
            with suppress(LabelError):
                return parse_labels(cell, None)
    return None


def words_under(column: str, table: Table, row: Row) -> list[str]:
    """With those of the columns that it overflows into, such as "receipts 2"."""
    cells = zip(table.columns, row.cells, strict=False)
    own = (cell for name, cell in cells if name.rstrip("0123456789").strip().lower() == column)
    return " ".join(own).split()


def warn_of_blank_dev_rows(rows: Sequence[Row], name: str) -> None:
    blank = [row.labels is None or row.by_teacher for row in rows if row.split == "dev"]
    if _MOST_BLANK_DEV_ROWS * len(blank) < sum(blank) < len(blank):
        warn(
            f"{name}: {sum(blank):,} of its {len(blank):,} dev rows have no label. If reviewers "
            "skipped the hard rows or the right ones, the rest are no uniform sample, and cannot "
            "carry a promise"
        )
