"""Writes a queue of `review` or `label` for Excel, for any spreadsheet, or for Label Studio."""

import json
from collections.abc import Callable, Sequence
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
_COLUMNS = (*_WIDTHS, "confidence", "times", SPLIT_COLUMN, DRAW_COLUMN, RECEIPTS_COLUMN)
_RECEIPTS_IN_A_CELL = 700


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
    lines: Sequence[Line]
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
    rows = [_cells(item, queue) for item in queue.items]
    width = max(map(len, rows))
    more = [f"{RECEIPTS_COLUMN} {number + 2}" for number in range(width - len(_COLUMNS))]
    lines = [
        Line(row + [""] * (width - len(row)), one.labels, one.latest.answer, one.latest.confidence)
        for row, one in zip(rows, queue.items, strict=True)
    ]
    return Sheet([*_COLUMNS, *more], lines, queue.labels)


def _cells(item: Item, queue: Queue) -> list[str | float]:
    found, receipts = item.latest, item.audits or [item.latest.receipt]
    return [
        found.text,
        label_cell(item.labels, queue.multi_label),
        label_cell(found.answer, queue.multi_label),
        ", ".join(f"{label} {score:.2f}" for label, score in found.best.items()),
        " | ".join(found.evidence),
        "audit" if item.audits else found.reason,
        round(found.confidence, 3),
        len(item.occurrences),
        "dev" if item.is_dev else "train",
        str(queue.draw) if queue.draw and item.audits else "",
        *(
            " ".join(receipts[first : first + _RECEIPTS_IN_A_CELL])
            for first in range(0, len(receipts), _RECEIPTS_IN_A_CELL)
        ),
    ]


def _csv(queue: Sheet, path: Path) -> None:
    # Excel needs the byte order mark.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        write = csv_writer(stream)
        for row in [queue.header, *(line.cells for line in queue.lines)]:
            write(row)


def _workbook(queue: Sheet, path: Path) -> None:
    import openpyxl  # slow to import
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    from glyphgate.files.workbook import LONGEST_CELL, escaped

    book = openpyxl.Workbook()
    sheet, choices = book.active, book.create_sheet("labels")
    sheet.title, sheet.freeze_panes, choices.sheet_state = "review", "A2", "hidden"
    rows = [
        [escaped(one) if isinstance(one, str) else one for one in line.cells]
        for line in queue.lines
    ]
    fitting = [row for row in rows if len(str(row[0])) <= LONGEST_CELL]
    if len(fitting) < len(rows):
        warn(f"texts too long for Excel are left out: {len(rows) - len(fitting):,}; use .json")
    _fill(sheet, [queue.header, *fitting])
    _fill(choices, [[escaped(label)] for label in queue.labels])
    for head in sheet[1]:
        head.font = Font(bold=True)
        sheet.column_dimensions[head.column_letter].width = _WIDTHS.get(head.value, 13)
    for cell in sheet["A"]:
        cell.alignment = Alignment(wrap_text=True, vertical="top")
    # A reviewer may still type a new label, or several.
    picker = DataValidation("list", f"labels!$A$1:$A${len(queue.labels)}", allow_blank=True)
    picker.add(f"B2:B{len(fitting) + 2}")
    sheet.add_data_validation(picker)
    with path.open("wb") as file:
        book.save(file)


def _fill(sheet: Any, rows: Sequence[Sequence[str | float]]) -> None:
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = sheet.cell(number, column, value)
            if isinstance(value, str):  # no formula, and no date of what is typed later
                cell.data_type, cell.number_format = "s", "@"


def _tasks(queue: Sheet, path: Path) -> None:
    def choices(labels: Sequence[str] | None, **more: object) -> list[dict[str, object]]:
        choice = {"from_name": "label", "to_name": "text", "type": "choices"}
        result = {"result": [choice | {"value": {"choices": labels}}]}
        return [] if labels is None else [{**result, **more}]

    tasks = []
    for line in queue.lines:
        data = dict(zip(queue.header, line.cells, strict=True))
        del data["label"]
        data["text"] = guarded(str(data["text"]))
        predictions = choices(line.guess, score=line.confidence)
        tasks.append(
            {"data": data, "predictions": predictions, "annotations": choices(line.labels)}
        )
    path.write_text(json_text(tasks, indent=1) + "\n", encoding="utf-8")
