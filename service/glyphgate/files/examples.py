"""Whole files for training and evaluation, where one bad row stops the job before it starts."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnFinder
from glyphgate.files.faults import Faults, text_problem
from glyphgate.files.formats import STANDARD_INPUT, open_table, source_name
from glyphgate.files.levels import settle_levels
from glyphgate.files.review_queue import warn_of_blank_dev_rows
from glyphgate.files.spelling import doubts, respellings
from glyphgate.files.table import PLAIN, FileOptions, Row, RowFormat, listed, warn
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.display import excerpt, label_list
from glyphgate.text.normalize import LATEST

_BLANK = "the label is empty; fill or delete the row"
_BLANK_LIST = "the label is empty; write [] where no label holds, or delete the row"
# A row to skip, since doccano writes an empty list for a text that is not yet labelled.
_NO_LABEL = "the row has no label; label or delete it, or train with --multi-label"
_SEVERAL = (
    "the row has several labels, {}, and this model gives each text exactly one; keep one label "
    "for each row or, if it is a transformers model that was trained with a sigmoid, export it "
    "with --multi-label"
)
_MOST_SHOWN = 10
_MOST_REPEATS = 0.1


@dataclass(frozen=True)
class Example:
    text: str
    label: str | tuple[str, ...]
    """A tuple, of any length, for a model that gives a text several labels."""
    split: str = ""
    """As in `Row`, like those below."""
    teacher_labels: tuple[str, ...] | None = None
    by_teacher: bool = False
    row_format: RowFormat = field(default=PLAIN, compare=False)

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label


def read_examples(
    paths: Sequence[Path],
    options: FileOptions | None = None,
    known: Collection[str] = (),
    multi_label: bool | None = None,
) -> list[Example]:
    """Every row of the files, or a `DataError` that names the rows which cannot be used.

    `known` holds a model's labels: a label that is one of them, spelt otherwise, becomes it.
    Unless `multi_label` says so, one row with several labels shows that any may have several.
    """
    return as_examples(read_rows(paths, options, True, known, multi_label), multi_label)


def as_examples(rows: Sequence[Row], multi_label: bool | None) -> list[Example]:
    several = multi_label or any(len(row.labels or ()) != 1 for row in rows)
    return [
        Example(
            row.text,
            tuple(sorted(row.labels or ())) if several else row.label,
            row.split,
            row.teacher_labels,
            row.by_teacher,
            row.row_format,
        )
        for row in rows
    ]


def format_of(rows: Iterable[Example | Row]) -> RowFormat:
    """Of rows from several files. A file with one text column or flat labels fits any."""
    formats = dict.fromkeys(row.row_format for row in rows)
    separators = list(dict.fromkeys(filter(None, (one.level_separator for one in formats))))
    if len(separators) > 1:
        raise DataError(
            f"the files part their labels' levels with {listed(separators)}; give the one that "
            "their cells use as --level-separator"
        )
    return RowFormat(next((one.fields for one in formats if one.fields), ()), "".join(separators))


def split_dev(rows: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Of the rows of --dev, the uniform sample, and the rest of a review queue.

    Once people have checked some of the sample, its other rows wait for them, unlearnt.
    """
    if not (dev := [row for row in rows if row.split != "train"]):
        raise DataError(
            "the queue has no labelled dev rows, and its other rows lean toward doubtful texts, so "
            "they cannot carry a promise; label its dev rows, serve with --audit-share and make a "
            "new queue, or give a random sample of your traffic as --dev"
        )
    checked = [row for row in dev if not row.by_teacher]
    return checked or dev, [row for row in rows if row.split == "train"]


def each_text_once(dev: Sequence[Example], report: Callable[[str], None]) -> list[Example]:
    """Copies of a text are one piece of evidence, so a promise must not count them again.

    A text takes the labels that most of its rows give, and in a tie those of the first. Leaving
    disputed texts out would make the model look better than it is.
    """
    copies = defaultdict(list)
    for row in dev:
        copies[LATEST.apply(row.text)].append(row)
    kept, disputes = [], []
    for rows in copies.values():
        votes = Counter(row.label for row in rows)
        kept.append(max(rows, key=lambda row: votes[row.label]))
        if len(votes) > 1:
            sides = " or ".join(dict.fromkeys(label_list(row.labels) for row in rows))
            disputes.append(f'"{excerpt(rows[0].text, 20)}" ({sides})')
    if len(kept) < len(dev):
        report(
            f"the {len(dev):,} dev rows hold {len(kept):,} different texts, and each counts once"
        )
    if disputes:
        shown = ", ".join(disputes[:_MOST_SHOWN]) + ", …" * (len(disputes) > _MOST_SHOWN)
        report(
            f"dev texts whose rows disagree about the label: {len(disputes):,}. Each takes its "
            f"commonest label, or in a tie its first; check {shown}"
        )
    return kept


def warn_of_repeats(rows: Sequence[Row], name: str) -> None:
    """A report counts every row, since a text weighs as much as it does in the traffic."""
    texts = len({LATEST.apply(row.text) for row in rows})
    if len(rows) - texts > _MOST_REPEATS * len(rows):
        warn(
            f"{name}: its {len(rows):,} rows hold {texts:,} different texts, and every row counts. "
            "If the repeats are copies, such as one for each annotator, the intervals are too "
            "narrow; keep one row for each text"
        )


def read_any(
    path: Path, options: FileOptions, known: Collection[str], multi_label: bool
) -> list[Row]:
    """With labels if the file has any. Standard input cannot be read twice to find out."""
    labelled = bool(options.label_column) or path == STANDARD_INPUT or _has_labels(path, options)
    return read_rows([path], options, labelled, known, multi_label)


def _has_labels(path: Path, options: FileOptions) -> bool:
    try:
        with open_table(path, options, labelled=True) as table:
            return any(row.labels is not None for row in table.rows)
    except DataError:  # a fault in anything but the labels comes up again with the texts
        return False


def has_label_column(path: Path, options: FileOptions) -> bool:
    """Whether or not any label in it can be read."""
    if path.is_dir():
        return False
    for labelled in False, True:  # some formats show the column only when it is asked for
        with suppress(DataError), open_table(path, options, labelled) as table:
            if sum(1 for _ in table.rows) and ColumnFinder(options, True).label.candidates(
                table.columns
            ):
                return True
    return False


def read_texts(paths: Sequence[Path], options: FileOptions | None = None) -> list[str]:
    """Like `read_examples`, for files that need no labels."""
    return [row.text for path in paths for row in _usable(path, options, labelled=False)]


def read_rows(
    paths: Sequence[Path],
    options: FileOptions | None,
    labelled: bool,
    known: Collection[str] = (),
    multi_label: bool | None = None,
    teacher: bool = False,
) -> list[Row]:
    """The rows behind `read_examples`, with their places.

    With `teacher`, a row that no person has labelled takes its `teacher_label`.
    """
    rows = [
        row
        for path in paths
        for row in _usable(path, options, labelled, known, multi_label, teacher)
    ]
    if labelled:
        _settle_labels(rows, known, ", ".join(map(source_name, paths)))
    else:  # some formats give them unasked
        for row in rows:
            row.labels = None
    return rows


def _usable(
    path: Path,
    options: FileOptions | None,
    labelled: bool,
    known: Collection[str] = (),
    multi_label: bool | None = None,
    teacher: bool = False,
) -> Iterator[Row]:
    """The error comes after the file's end, so that it can count the bad rows."""
    options, name = options or FileOptions(), source_name(path)
    bad, skipped, good = Faults(), Faults(), 0
    with open_table(path, options, labelled) as table:
        for warning in table.warnings:
            warn(warning)
        rows = list(map(_compact, table.rows))
        for row in rows if teacher else ():
            if row.labels is None and row.teacher_labels is not None:
                row.labels, row.by_teacher = row.teacher_labels, True
        given = table.row_format
        separator = settle_levels(rows, given.level_separator, known if multi_label else ())
        row_format = RowFormat(given.fields, separator)
        if multi_label is None:
            multi_label = any(len(row.labels or ()) > 1 for row in rows)
        if multi_label and (none := sum(row.labels == () for row in rows)):
            warn(
                f"{name}: rows that list no label say that none holds: {none:,}. Delete those "
                "that nobody has labelled yet"
            )
        for row in rows:
            problem = text_problem(row)
            if labelled and not problem and row.labels is None:
                problem = _BLANK_LIST if multi_label and not table.partly_labelled else _BLANK
            elif labelled and not problem and not multi_label:
                if row.labels and len(row.labels) > 1:
                    raise DataError(f"{name}: {row.place}: {_SEVERAL.format(listed(row.labels))}")
                problem = "" if row.labels else _NO_LABEL
            if not problem:
                good, row.row_format = good + 1, row_format
                yield row
                continue
            skipped.add(row, problem)
            if not (problem is _BLANK and table.partly_labelled):
                bad.add(row, problem)
    if not good:
        raise DataError(f"{name}: {skipped.refusal() if skipped.total else 'has no rows of data'}")
    if bad.total and not options.skip_bad_rows:
        raise DataError(f"{name}: {bad.refusal()}. --skip-bad-rows goes on without such rows")
    if skipped.total:
        warn(f"{name}: {skipped.report(good)}")
    if labelled:
        warn_of_blank_dev_rows(rows, name)


def _compact(row: Row) -> Row:
    """A small file may repeat a long text, or hold huge cells that nothing here reads."""
    if len(row.text) > MAX_CHARACTERS:
        row.problem, row.text = text_problem(row), ""
    row.text, row.cells, row.values = sys.intern(row.text), [], ()
    return row


def _settle_labels(rows: Sequence[Row], known: Collection[str], name: str) -> None:
    counts = Counter(label for row in rows for label in row.labels or ())
    changes, separator = respellings(counts, known), format_of(rows).level_separator
    if changes:
        for row in rows:
            row.labels = tuple(dict.fromkeys(changes.get(one, one) for one in row.labels or ()))
            if row.teacher_labels:
                row.teacher_labels = tuple(changes.get(one, one) for one in row.teacher_labels)
        pairs = [f'"{excerpt(old)}" as "{excerpt(new)}"' for old, new in changes.items()]
        warn(
            f"{name}: labels that differ only by case, spaces or a final full stop are one label, "
            f"so read {', '.join(pairs[:_MOST_SHOWN])}{', …' if len(pairs) > _MOST_SHOWN else ''}"
        )
    for doubt in doubts([label for label in counts if label not in changes], known, separator):
        warn(f"{name}: {doubt}")
