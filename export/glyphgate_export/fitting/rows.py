"""Reads the rows of a fit, and settles which of them teach and which carry the promise."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glyphgate.bundle.fingerprints import fingerprint, read_fingerprints
from glyphgate.errors import DataError
from glyphgate.files import Example, FileOptions, Row, read_rows, read_texts
from glyphgate.files.faults import text_problem
from glyphgate.files.table import RowFormat, cell_text
from glyphgate.text.normalize import LATEST
from glyphgate_export.fitting.cross_validation import CrossValidation
from glyphgate_export.fitting.predecessor import Predecessor
from glyphgate_export.pretrained.kernel_head import MOST_ROWS
from glyphgate_export.training.data.corpus import Corpus, gather
from glyphgate_export.training.progress import Display

File = str | os.PathLike[str]
Data = File | Iterable[Any]
"""A data file, a list of them, or rows: pairs of text and label, mappings, or a DataFrame."""


def labelled_rows(
    data: Data, name: str, reading: FileOptions, known: Collection[str], multi_label: bool | None
) -> list[Row]:
    """`name` is the argument's, for errors."""
    items = _items(data)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return read_rows(list(map(Path, items)), reading, True, known, multi_label, teacher=True)
    rows = [_row(item, f"{name}[{at}]", reading) for at, item in enumerate(items)]
    if not rows:
        raise DataError(f"{name}: there are no rows")
    if multi_label is False and (odd := [row for row in rows if len(row.labels or ()) != 1]):
        raise DataError(f"{odd[0].place}: this model gives each text exactly one label")
    return rows


def unlabelled_texts(data: Data, reading: FileOptions) -> list[str]:
    """In a list, a `Path` is a file and a string is a text."""
    if isinstance(data, str | os.PathLike):
        return read_texts([Path(data)], reading)
    items = list(data)
    files = [Path(item) for item in items if isinstance(item, os.PathLike)]
    texts = [item for item in items if not isinstance(item, os.PathLike)]
    for at, text in enumerate(texts):
        _checked(Row(f"unlabelled[{at}]", []), text)
    return [*read_texts(files, reading), *texts]


def _items(data: Data) -> list[Any]:
    if isinstance(data, str | os.PathLike):
        return [data]
    frame: Any = data
    return list(frame.to_dict("records") if hasattr(data, "iterrows") else data)


def _row(item: Any, place: str, reading: FileOptions) -> Row:
    try:
        if isinstance(item, Example):
            text, label = item.text, item.label
        elif isinstance(item, Mapping):
            usual = "labels" if "labels" in item and "label" not in item else "label"
            text, label = item[reading.text_column or "text"], item[reading.label_column or usual]
        else:
            pair: Any = () if isinstance(item, str) else item  # two characters would unpack
            text, label = pair
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{place}: give a pair of text and label, or a mapping with the keys text and label"
        ) from error
    is_list = isinstance(label, Iterable) and not isinstance(label, str | bytes)
    labels = tuple(dict.fromkeys(cell_text(one).strip() for one in (label if is_list else [label])))
    if not all(labels):
        raise DataError(f"{place}: the label is empty; fill it, or leave the row out")
    separator = reading.level_separator or reading.remembered.level_separator
    return _checked(Row(place, [], labels=labels, row_format=RowFormat((), separator)), text)


def _checked(row: Row, text: object) -> Row:
    if not isinstance(text, str):
        raise DataError(f"{row.place}: the text is a {type(text).__name__}; it must be a string")
    row.text = text
    if problem := text_problem(row):
        raise DataError(f"{row.place}: {problem}")
    return row


@dataclass(frozen=True)
class Split:
    corpus: Corpus
    validation: CrossValidation | None
    checks_plain_rows: bool
    """Rows from outside any queue carry the promise too."""


def split_rows(
    rows: Sequence[Example],
    dev: Sequence[Example] | None,
    start: str | None,
    old: Predecessor | None,
    target_error: float,
    display: Display,
) -> Split:
    """With few rows and no `dev`, every row teaches and none is held out."""
    marked = [row for row in rows if row.split == "dev" and not row.by_teacher]
    plain = [row for row in rows if not (row.split or row.by_teacher)]
    # The rows that carried the old promise are a uniform sample still.
    checks_plain = dev is None and (not marked or bool(old and old.checked_plain_rows(plain)))
    can_begin_anew = not old or bool(start) or old.can_be_rebuilt(len(rows))
    is_few = len({LATEST.apply(row.text) for row in rows}) <= MOST_ROWS
    if dev is None and is_few and can_begin_anew and not (start and read_fingerprints(Path(start))):
        # A sample's rows wait unlearnt for a person, once a person has checked some of it.
        others = [row for row in rows if not (marked and row.split == "dev")]
        if validation := CrossValidation.of(marked + plain * checks_plain, others, display.warn):
            corpus = validation.corpus
            display.say(
                f"All {len(corpus.train):,} rows are learnt, and {len(corpus.dev):,} of them carry "
                "the promise, each scored as if it and its near copies had been left out"
            )
            return Split(corpus, validation, checks_plain)
    if old and dev is not None:
        dev, rows = [*dev, *marked], [row for row in rows if row.by_teacher or row.split != "dev"]
    elif old and marked and checks_plain:
        unlearnt = {row for row in plain if fingerprint(row.text) not in old.learnt}
        rows = [replace(row, split="dev") if row in unlearnt else row for row in rows]
    # A bundle that held nothing out has learnt every old row, so its weights cannot be kept.
    is_kept = old and not (old.is_cross_validated and old.can_be_rebuilt(len(rows)))
    models = [Path(start)] if start else []
    models += [old.bundle.folder] if old and is_kept else []
    return Split(gather(rows, dev, models, display, target_error=target_error), None, checks_plain)
