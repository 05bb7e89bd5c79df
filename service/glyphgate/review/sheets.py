"""Writes a review queue for Excel, for any spreadsheet, or for Label Studio."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from glyphgate.errors import DataError
from glyphgate.files.formulas import csv_writer, guarded
from glyphgate.files.output import drafting
from glyphgate.files.review_queue import DRAW_COLUMN, RECEIPTS_COLUMN, SPLIT_COLUMN
from glyphgate.files.table import warn
from glyphgate.review.queue import Item, Queue
from glyphgate.text.display import json_text

_WIDTHS = {"text": 70, "label": 16, "answer": 16, "best": 34, "evidence": 30, "reason": 11}
_COLUMNS = (*_WIDTHS, "confidence", "times", SPLIT_COLUMN, DRAW_COLUMN, RECEIPTS_COLUMN)
_LONGEST_CELL, _RECEIPTS_IN_A_CELL = 32_767, 700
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


def _rows(queue: Queue) -> tuple[list[str], list[list[str | float]]]:
    """The header and the rows. Receipts that overflow their cell go on in further columns."""
    rows = [_cells(item, queue) for item in queue.items]
    width = max(map(len, rows))
    more = [f"{RECEIPTS_COLUMN} {number + 2}" for number in range(width - len(_COLUMNS))]
    return [*_COLUMNS, *more], [row + [""] * (width - len(row)) for row in rows]


def _cells(item: Item, queue: Queue) -> list[str | float]:
    def shown(labels: list[str]) -> str:
        return json.dumps(labels, ensure_ascii=False) if queue.multi_label else ", ".join(labels)

    found, receipts = item.latest, item.audits or [item.latest.receipt]
    return [
        found.text,
        "" if item.labels is None else shown(item.labels),
        shown(found.answer),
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


def _csv(queue: Queue, path: Path) -> None:
    header, rows = _rows(queue)
    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # as Excel needs it
        write = csv_writer(stream)
        write(header)
        for row in rows:
            write(row)


def _workbook(queue: Queue, path: Path) -> None:
    import openpyxl  # slow to import
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.Workbook()
    sheet, choices = book.active, book.create_sheet("labels")
    sheet.title, sheet.freeze_panes, choices.sheet_state = "review", "A2", "hidden"
    header, rows = _rows(queue)
    rows = [list(map(_escaped, row)) for row in rows]
    fitting = [row for row in rows if len(str(row[0])) <= _LONGEST_CELL]
    if len(fitting) < len(rows):
        warn(f"texts too long for Excel are left out: {len(rows) - len(fitting):,}; use .json")
    _fill(sheet, [header, *fitting])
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

    tasks, (header, rows) = [], _rows(queue)
    for item, row in zip(queue.items, rows, strict=True):
        data = dict(zip(header, row, strict=True))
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
