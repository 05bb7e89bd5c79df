"""The file that `classify --out` writes: each row as it came, then its answer."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, count, repeat
from pathlib import Path

from glyphgate.errors import DataError
from glyphgate.files import Row
from glyphgate.files.formulas import csv_writer
from glyphgate.files.output import check_target, replacing
from glyphgate.report.answers import Answer, Failure, source_name
from glyphgate.text.normalize import normalize

AddRow = Callable[[Sequence[str], Row, Answer], None]
"""Takes the columns of the row's own file, which may be other than the spreadsheet's."""
_ADDED = (
    "predicted_label",
    "reliability",
    "needs_review",
    "source",
    "rule_id",
    "model_label",
    "error",
    "confidence",
    "predicted_labels",
    "review_reason",
)


def check_spreadsheet(path: Path, inputs: Sequence[Path]) -> None:
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise DataError(f"{path}: --out writes .csv or .tsv; for JSON, redirect --json to a file")
    check_target(path, inputs)


@contextmanager
def open_spreadsheet(path: Path, columns: Sequence[str], delimiter: str) -> Iterator[AddRow]:
    """`delimiter` is the input's. Semicolons are kept, since the user's Excel expects them."""
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ";" if delimiter == ";" else ","
    # Where cells are split at semicolons, a decimal point would make a date or a thousand.
    point, header = "," if delimiter == ";" else ".", _numbered(columns)

    @lru_cache(maxsize=1)
    def places(names: tuple[str, ...]) -> list[int | None]:
        return [header.get(key) for key in _numbered(names)]

    def add(names: Sequence[str], row: Row, answer: Answer) -> None:
        own, surplus = [""] * len(header), []
        for cell, at in zip(row.cells, chain(places(tuple(names)), repeat(None)), strict=False):
            if at is None:
                surplus.append(cell)
            else:
                own[at] = cell
        write(own + _cells(answer, point) + (surplus if any(surplus) else []))

    with replacing(path, "utf-8-sig") as stream:  # Excel reads UTF-8 only after a byte order mark
        write = csv_writer(stream, delimiter)
        write([*columns, *_free_names(columns)])
        yield add


def joined_columns(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return [name for name, _ in _numbered(first) | _numbered(second)]


def _numbered(columns: Sequence[str]) -> dict[tuple[str, int], int]:
    """Each column's position, by its name and by which of that name it is."""
    seen: Counter[str] = Counter()
    positions = {}
    for at, name in enumerate(columns):
        seen[name] += 1
        positions[name, seen[name]] = at
    return positions


def _cells(answer: Answer, point: str) -> list[str]:
    if isinstance(answer, Failure):
        return ["", "", "TRUE", "", "", "", answer.message, "", "", ""]
    return [
        answer.label,
        f"{answer.reliability:.4f}".replace(".", point),
        str(answer.needs_review).upper(),
        source_name(answer),
        answer.rule_id,
        answer.model_label,
        "",
        f"{answer.confidence:.4f}".replace(".", point),
        json.dumps(list(answer.labels), ensure_ascii=False),
        answer.review_reason.name.lower() if answer.needs_review else "",
    ]


def _free_names(columns: Sequence[str]) -> list[str]:
    taken = {normalize(name).strip() for name in columns}
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    suffix = next(one for one in suffixes if taken.isdisjoint(name + one for name in _ADDED))
    return [name + suffix for name in _ADDED]
