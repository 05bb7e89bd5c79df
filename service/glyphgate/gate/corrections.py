"""Whole texts whose right labels people have given. They stand over the model and the rules."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from glyphgate.bundle.task import Task
from glyphgate.errors import DataError
from glyphgate.files import FileOptions, Row, open_table
from glyphgate.files.faults import Faults, text_problem
from glyphgate.files.spelling import respellings
from glyphgate.files.table import PLAIN, HasRowFormat
from glyphgate.gate.decisions import CORRECTION, NO_REVIEW, Decisions
from glyphgate.gate.editable import label_problem
from glyphgate.text.normalize import Normalization, text_of

_NO_FLAGS = (
    "No flag applies to a file of corrections, so save it as UTF-8 or .xlsx, with the columns text "
    "and label"
)


class Corrections:
    def __init__(
        self,
        path: Path,
        task: Task,
        normalization: Normalization,
        is_shared: bool = False,
        row_format: HasRowFormat = PLAIN,
    ) -> None:
        """Where several models share the file, each leaves out the rows that it cannot give."""
        self._task, self._rows, faults = task, dict[str, Row](), Faults()
        self.left_out = 0
        for row in _labelled_rows(path, task.labels, row_format):
            unknown = [label for label in row.labels or () if label not in task.labels]
            fits_task = row.labels is None or len(row.labels) == 1 or task.multi_label
            if is_shared and (unknown or not fits_task):
                self.left_out += 1
            elif problem := text_problem(row) or self._label_problem(row, unknown):
                faults.add(row, problem)
            else:
                first = self._rows.setdefault(normalization.apply(row.text).strip(), row)
                if first.labels != row.labels:
                    faults.add(row, f"{first.place} gives the same text another label; delete one")
        if faults.total:
            raise _refusal(f"{path}: {faults.refusal()}")

    @property
    def version(self) -> str:
        """Changes with the texts and their labels, but not with the file's layout."""
        pairs = sorted((text, row.labels) for text, row in self._rows.items())
        return hashlib.sha256(ascii(pairs).encode()).hexdigest()[:12] if pairs else ""

    def apply(self, decisions: Decisions) -> None:
        points = decisions.readings.texts.points
        joined = text_of(points.values)
        for at, (start, end) in enumerate(pairwise(points.starts.tolist())):
            if row := self._rows.get(joined[start:end].strip()):
                [decisions.labels[at]] = self._task.truth([row.labels or ()], str)
                decisions.final[at] = [label in (row.labels or ()) for label in self._task.labels]
                decisions.confidence[at], decisions.steps[at] = 1.0, CORRECTION
                decisions.doubtful[at], decisions.reasons[at] = False, NO_REVIEW
                decisions.rules.pop(at, None)
                decisions.readings.passages.pop(at, None)
                decisions.climbing[at] = False

    def _label_problem(self, row: Row, unknown: Sequence[str]) -> str:
        if row.labels is None:
            return "the label is empty; fill or delete the row"
        if len(row.labels) != 1 and not self._task.multi_label:
            return "this model gives a text exactly one label; write exactly one"
        return label_problem(unknown[0], self._task.labels) if unknown else ""


def _labelled_rows(path: Path, known: Sequence[str], row_format: HasRowFormat) -> list[Row]:
    """A header alone takes the last correction back. A file without even that was cut short."""
    try:
        with open_table(
            path, FileOptions(takes_flags=False).like(row_format), labelled=True
        ) as table:
            rows = list(table.rows)
    except DataError as error:
        raise _refusal(str(error)) from error
    if not (rows or table.columns or path.read_bytes().strip() == b"[]"):
        raise DataError(
            f"{path}: is empty, as if cut short; for no corrections, keep the header row, or "
            "write [] in JSON"
        )
    if table.partly_labelled:
        rows = [row for row in rows if row.labels is not None or row.problem]
    spelt = respellings(Counter(label for row in rows for label in row.labels or ()), known)
    for row in rows:
        row.cells = []
        row.labels = row.labels and tuple(sorted({spelt.get(one, one) for one in row.labels}))
    return rows


def _refusal(message: str) -> DataError:
    """A reader's advice to give a flag would not help here."""
    return DataError(f"{message}. {_NO_FLAGS}" if " --" in message else message)
