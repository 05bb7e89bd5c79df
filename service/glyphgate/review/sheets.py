"""Writes a review queue for Excel, for any spreadsheet, or for Label Studio."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from glyphgate.errors import DataError
from glyphgate.files.formulas import csv_writer, guarded
from glyphgate.files.output import drafting
from glyphgate.files.review_queue import RECEIPTS_COLUMN
from glyphgate.files.table import warn
from glyphgate.review.queue import Item, Queue
from glyphgate.text.display import json_text

_WIDTHS = {"text": 70, "label": 16, "answer": 16, "best": 34, "evidence": 30, "reason": 11}
_COLUMNS = (*_WIDTHS, "confidence", "times", RECEIPTS_COLUMN)
_LONGEST_CELL = 32_767
# XML has no controls, so Excel spells them _x001B_, and such a spelling in a text needs the same.
_UNSAFE_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def writer_for(path: Path) -> Callable[[Queue], None]:
    if not (write := {".xlsx": _workbook, ".csv": _csv, ".json": _tasks}.get(path.suffix.lower())):
        raise DataError(f"{path}: --out writes .xlsx, .csv, or .json for Label Studio")

    def write_privately(queue: Queue) -> None:
        is_new = not path.exists()
        with drafting(path) as draft:
            if is_new:  # it holds callers' texts, as the journal does
                draft.chmod(0o600)
            write(queue, draft)

    return write_privately


def _cells(item: Item, multi_label: bool) -> list[str | float]:
    def shown(labels: list[str]) -> str:
        return json.dumps(labels, ensure_ascii=False) if multi_label else ", ".join(labels)

    found = item.latest
    return [
        found.text,
        "" if item.labels is None else shown(item.labels),
        shown(found.answer),
        ", ".join(f"{label} {score:.2f}" for label, score in found.best.items()),
        " | ".join(found.evidence),
        "audit" if item.is_audit else found.reason,
        round(found.confidence, 3),
        len(item.receipts),
        " ".join(item.open_receipts),
    ]


def _csv(queue: Queue, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # as Excel needs it
        write = csv_writer(stream)
        write(_COLUMNS)
        for item in queue.items:
            write(_cells(item, queue.multi_label))


def _workbook(queue: Queue, path: Path) -> None:
    import openpyxl  # slow to import
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.Workbook()
    sheet, choices = book.active, book.create_sheet("labels")
    sheet.title, sheet.freeze_panes, choices.sheet_state = "review", "A2", "hidden"
    rows = [[_escaped(cell) for cell in _cells(item, queue.multi_label)] for item in queue.items]
    fitting = [row for row in rows if len(str(row[0])) <= _LONGEST_CELL]
    if len(fitting) < len(rows):
        warn(f"texts too long for Excel are left out: {len(rows) - len(fitting):,}; use .json")
    _fill(sheet, [_COLUMNS, *fitting])
    _fill(choices, [[_escaped(label)] for label in queue.labels])
    for head in sheet[1]:
        head.font = Font(bold=True)
        sheet.column_dimensions[head.column_letter].width = _WIDTHS.get(head.value, 11)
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


def _escaped(cell: str | float) -> str | float:
    if not isinstance(cell, str):
        return cell
    return _UNSAFE_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", guarded(cell))


def _tasks(queue: Queue, path: Path) -> None:
    def choices(labels: list[str]) -> dict[str, object]:
        choice = {"from_name": "label", "to_name": "text", "type": "choices"}
        return {"result": [choice | {"value": {"choices": labels}}]}

    tasks = []
    for item in queue.items:
        data = dict(zip(_COLUMNS, _cells(item, queue.multi_label), strict=True))
        del data["label"]
        data["text"] = guarded(item.latest.text)
        tasks.append(
            {
                "data": data,
                "predictions": [choices(item.latest.answer) | {"score": item.latest.confidence}],
                "annotations": [] if item.labels is None else [choices(item.labels)],
            }
        )
    path.write_text(json_text(tasks, indent=1) + "\n", encoding="utf-8")
