"""Writes a queue of `review` or `label` for Excel, for any spreadsheet, or for Label Studio."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table
from glyphgate.files.formulas import csv_writer, guarded
from glyphgate.files.output import check_target, drafting
from glyphgate.files.review_queue import DRAW_COLUMN, RECEIPTS_COLUMN, SPLIT_COLUMN
from glyphgate.files.table import warn
from glyphgate.review.queue import Item, Queue
from glyphgate.text.display import json_text

_WIDTHS = {"text": 70, "label": 16, "answer": 16, "best": 34, "evidence": 30, "reason": 11}
_COLUMNS = (*_WIDTHS, "confidence", "times", "id", SPLIT_COLUMN, DRAW_COLUMN, RECEIPTS_COLUMN)
_RECEIPTS_IN_A_CELL, _EXCEL_ROWS = 700, 2**20


@dataclass(frozen=True)
class Line:
    cells: Sequence[str | float]
    labels: Sequence[str] | None = None
    """A person's, as in the label's cell."""
    guess: Sequence[str] | None = None
    """A model's, which Label Studio offers first."""
    confidence: float | None = None


@dataclass(frozen=True)
class Sheet:
    header: Sequence[str]
    """It starts with text and label."""
    lines: Iterable[Line]
    labels: Sequence[str]


def writer_for(path: Path, inputs: Sequence[Path], force: bool) -> Callable[[Sheet], None]:
    """Refuses a path that cannot take the queue, before the work that makes it."""
    check_target(path, inputs)
    if not (write := {".xlsx": _workbook, ".csv": _csv, ".json": _tasks}.get(path.suffix.lower())):
        raise DataError(f"{path}: --out writes .xlsx, .csv, or .json for Label Studio")

    def protect_work() -> None:
        if not force and _may_hold_work(path):
            raise DataError(
                f"{path}: may hold a reviewer's work; name another file, or add --force"
            )

    def write_privately(sheet: Sheet) -> None:
        protect_work()  # again, since a teacher can take hours
        is_new = not path.exists()
        with drafting(path) as draft:
            if is_new:  # it holds callers' texts, as the journal does
                draft.chmod(0o600)
            write(sheet, draft)

    protect_work()
    return write_privately


def _may_hold_work(path: Path) -> bool:
    if not (path.exists() and path.stat().st_size):
        return False
    try:
        with open_table(path, FileOptions(), labelled=True) as table:
            return any(row.labels is not None for row in table.rows)
    except DataError:
        return True


def label_cell(labels: Sequence[str] | None, multi_label: bool) -> str:
    if labels is None:
        return ""
    return json.dumps(labels, ensure_ascii=False) if multi_label else ", ".join(labels)


def review_sheet(queue: Queue) -> Sheet:
    """Receipts that overflow their cell go on in further columns."""
    cells = math.ceil(queue.totals.most_audits / _RECEIPTS_IN_A_CELL)
    header = [*_COLUMNS, *(f"{RECEIPTS_COLUMN} {number}" for number in range(2, cells + 1))]
    if queue.has_branches:  # so that each team can take its own rows
        header.insert(header.index("answer") + 1, "branch")

    def lines() -> Iterator[Line]:
        for item in queue:
            row, found = _cells(item, queue), item.latest
            row += [""] * (len(header) - len(row))
            yield Line(row, item.labels, found.answer, found.confidence)

    return Sheet(header, lines(), queue.labels)


def _cells(item: Item, queue: Queue) -> list[str | float]:
    found, receipts = item.latest, item.audits or [item.latest.receipt]
    # The server tells how reviewers work from the rows with a draw, so a label that was there
    # before them must not pass for theirs.
    draw = queue.draw if item.audits and item.labels is None else None
    return [
        found.text,
        label_cell(item.labels, queue.multi_label),
        label_cell(found.answer, queue.multi_label),
        *[found.branch] * queue.has_branches,
        ", ".join(f"{label} {score:.2f}" for label, score in found.best.items()),
        " | ".join(found.evidence),
        "audit" if item.audits else found.reason,
        round(found.confidence, 3),
        item.times,
        ", ".join(item.ids),
        "dev" if item.is_dev else "train",
        str(draw) if draw else "",
        *(
            " ".join(receipts[first : first + _RECEIPTS_IN_A_CELL])
            for first in range(0, len(receipts), _RECEIPTS_IN_A_CELL)
        ),
    ]


def _csv(queue: Sheet, path: Path) -> None:
    # Excel needs the byte order mark.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        write = csv_writer(stream)
        write(queue.header)
        for line in queue.lines:
            write(line.cells)


def _workbook(queue: Sheet, path: Path) -> None:
    from glyphgate.files.workbook import new_workbook  # openpyxl is slow to import

    with new_workbook(path) as book:
        _fill(book, queue)


def _fill(book: Any, queue: Sheet) -> None:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    from glyphgate.files.workbook import LONGEST_CELL, escaped

    sheet, choices = book.create_sheet("review"), book.create_sheet("labels")
    sheet.freeze_panes, choices.sheet_state = "A2", "hidden"
    for number, name in enumerate(queue.header, 1):
        sheet.column_dimensions[get_column_letter(number)].width = _WIDTHS.get(name, 13)

    def cell(value: str | float, **style: object) -> Any:
        if not isinstance(value, str):
            return value
        made = WriteOnlyCell(sheet, escaped(value))
        made.data_type, made.number_format = "s", "@"  # no formula, and no date of what is typed
        for name, one in style.items():
            setattr(made, name, one)
        return made

    sheet.append([cell(name, font=Font(bold=True)) for name in queue.header])
    wrapped, rows, too_long, too_many = Alignment(wrap_text=True, vertical="top"), 1, 0, 0
    for text, *rest in (line.cells for line in queue.lines):
        if len(escaped(str(text))) > LONGEST_CELL:
            too_long += 1
        elif rows == _EXCEL_ROWS:
            too_many += 1
        else:
            sheet.append([cell(text, alignment=wrapped), *map(cell, rest)])
            rows += 1
    if too_long:
        warn(f"texts too long for Excel are left out: {too_long:,}; use .json")
    if too_many:
        warn(f"texts past Excel's last row are left out: {too_many:,}; use --limit, or .csv")
    for label in queue.labels:
        choices.append([cell(label)])
    # A reviewer may still type a new label, or several.
    picker = DataValidation("list", f"labels!$A$1:$A${len(queue.labels)}", allow_blank=True)
    picker.add(f"B2:B{max(rows, 2)}")
    sheet.data_validations.append(picker)


def _tasks(queue: Sheet, path: Path) -> None:
    def choices(labels: Sequence[str] | None, **more: object) -> list[dict[str, object]]:
        choice = {"from_name": "label", "to_name": "text", "type": "choices"}
        result = {"result": [choice | {"value": {"choices": labels}}]}
        return [] if labels is None else [{**result, **more}]

    with path.open("w", encoding="utf-8") as stream:
        stream.write("[")
        for number, line in enumerate(queue.lines):
            data = dict(zip(queue.header, line.cells, strict=True))
            del data["label"]
            data["text"] = guarded(str(data["text"]))
            predictions = choices(line.guess, score=line.confidence)
            task = {"data": data, "predictions": predictions, "annotations": choices(line.labels)}
            stream.write(("," if number else "") + "\n" + json_text(task, indent=1))
        stream.write("\n]\n")
