"""`lexicon.tsv`: rows of phrase, label and weight, under a line that gives the format's version.

A spreadsheet must hand the file back as it was. So weights are whole numbers, which no locale
respells, and a cell that could be taken for a formula, number or date stands in [brackets].
"""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from glyphgate.errors import RuleError
from glyphgate.gate.editable import MAX_PHRASE, label_problem, quoted, read_text
from glyphgate.text.normalize import Normalization, normalize

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
POINTS = 100
"""The file's numbers are in hundredths."""

_COLUMNS = ("phrase", "label", "weight")
_PHRASE_COLUMNS = ("salience", "topic", "fragment")
"""Format 2 adds these. They describe a phrase, and one of its rows is enough to hold them."""
_NUMBER = re.compile(r"\s*(-?\d{1,6})(?:[.,]00?)?\s*")
_VERSION = re.compile(r"glyphgate lexicon (\d{1,9})")
_NORMALIZATION = re.compile(r"normalization (\d{1,9})")
# Excel writes UTF-8 only with commas or semicolons.
_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons"}
_HEADER = re.compile(r"(?im)^(?=.*\bphrase\b)(?=.*\bweight\b).*?([\t,;])")


class Entry(NamedTuple):
    phrase: str
    """Every text holds the empty phrase, so its weight is the label's bias."""
    label: int
    weight: int
    salience: int = 0
    """What the phrase adds to a text's norm, as IDF does. 0 leaves it and the next two to
    another row of the phrase."""
    topic: int = 0
    """How much it shows that a text is about what the training rows were about, or
    if negative, that it is not."""
    fragment: bool = False
    """It is no whole word, so it makes poor evidence."""


def format_entries(
    entries: Iterable[Entry], labels: Sequence[str], normalization: Normalization
) -> str:
    content = io.StringIO()
    writer = csv.writer(content, delimiter="\t", lineterminator="\n")
    title = f"glyphgate lexicon {FORMAT_VERSION} with normalization {normalization.value}"
    writer.writerows([[title], _COLUMNS + _PHRASE_COLUMNS])
    for phrase, label, weight, salience, topic, fragment in entries:
        described = (salience, topic, int(fragment)) if salience else ()
        writer.writerow((_wrap(phrase), _wrap(labels[label]), weight, *described))
    return content.getvalue()


def read_entries(
    path: Path, labels: Sequence[str], normalization: Normalization
) -> Iterator[Entry]:
    """With the phrases as a model of that normalization reads them."""
    content = read_text(path)
    if not content.strip():  # as a failed copy leaves it; the promise rests on the phrases
        raise RuleError(f"{path}: the file is empty; a lexicon of no phrases still has its header")
    header = _HEADER.search(content)
    if not header:
        raise RuleError(f"{path}: no header row; it must read {', '.join(_COLUMNS)}, with tabs")
    preamble = content[: header.start()]
    if (version := _VERSION.search(preamble)) and int(version[1]) > FORMAT_VERSION:
        raise RuleError(f"{path}: format {version[1]} is from a later release; upgrade glyphgate")
    learnt = _learnt_with(path, preamble, normalization)
    rows = csv.reader(io.StringIO(content[header.start() :]), delimiter=header[1], strict=True)
    parser = _RowParser(labels, normalization)
    try:
        names = [name.strip().lower() for name in next(rows)]
        # A spreadsheet may have lost the title, so the header alone also tells format 2.
        is_described = (version and int(version[1]) > 1) or set(_PHRASE_COLUMNS) <= set(names)
        wanted = _COLUMNS + _PHRASE_COLUMNS if is_described else _COLUMNS
        if not set(wanted) <= set(names):
            raise ValueError(f"the header must name the columns {', '.join(wanted)}")
        columns = list(map(names.index, wanted))
        fewest, cells_of = max(columns[: len(_COLUMNS)]) + 1, itemgetter(*columns)
        for row in rows:
            if not "".join(row).strip():
                continue
            if len(row) < fewest or "".join(row[len(names) :]).strip():
                raise ValueError(f"expected the header's cells, parted by {_DELIMITERS[header[1]]}")
            cells = cells_of(row + [""] * (len(names) - len(row)))
            # With its outer space dropped, a learnt "好 " would add to the weight of 好.
            if learnt >= normalization or not _has_outer_space(_unwrap(cells[0])):
                yield parser.entry(*cells)
    except (ValueError, csv.Error) as error:
        line = preamble.count("\n") + rows.line_num
        raise RuleError(f"{path}: line {line}: {error}") from error


def _learnt_with(path: Path, preamble: str, normalization: Normalization) -> int:
    stated = _NORMALIZATION.search(preamble)
    learnt = int(stated[1]) if stated else Normalization.KEEP_FORMS
    if learnt > normalization:
        log.warning(
            f"{path}: learnt with normalization {learnt}, so its phrases miss the traditional "
            "characters and spaces that this model reads; learn it again with "
            f"`glyphgate lexicon --normalization {normalization.value}`"
        )
    return learnt


def _has_outer_space(phrase: str) -> bool:
    plain = normalize(phrase)
    return plain != plain.strip(" ")


class _RowParser:
    """Most cells of a large file are repeats, so each different one is parsed once."""

    def __init__(self, labels: Sequence[str], normalization: Normalization) -> None:
        self._phrase = cache(partial(_phrase, normalization))
        self._label = cache(partial(_label, labels))
        self._weight = cache(partial(_number, "weight", None, None))
        self._salience = cache(partial(_number, "salience", POINTS, 1))
        self._topic = cache(partial(_number, "topic", 0, None))
        self._fragment = cache(partial(_number, "fragment", 0, 0))

    def entry(
        self,
        phrase: str,
        label: str,
        weight: str,
        salience: str = "",
        topic: str = "",
        fragment: str = "",
    ) -> Entry:
        cells = self._phrase(phrase), self._label(label), self._weight(weight)
        if not (cells[0] and (salience + topic + fragment).strip()):
            return Entry(*cells)
        return Entry(
            *cells, self._salience(salience), self._topic(topic), self._fragment(fragment) > 0
        )


def _phrase(normalization: Normalization, cell: str) -> str:
    if "\n" in (written := _unwrap(cell)):
        raise ValueError("a quotation mark above is not closed; put that phrase in [brackets]")
    if not 0 < len(phrase := normalization.apply(written)) <= MAX_PHRASE and cell.strip() != "[]":
        raise ValueError(f"a phrase has 1 to {MAX_PHRASE} visible characters")
    return phrase


def _label(labels: Sequence[str], cell: str) -> int:
    if (label := _unwrap(cell)) not in labels:
        raise ValueError(label_problem(label, labels))
    return labels.index(label)


def _number(column: str, blank: int | None, least: int | None, cell: str) -> int:
    if blank is not None and not cell.strip():
        return blank
    if not (found := _NUMBER.fullmatch(cell)):
        raise ValueError(f"{column} {quoted(cell)} is not a whole number of one to six digits")
    number = int(found[1])
    if least is not None and number < least:
        raise ValueError(f"{column} {number} is under {least}")
    return number


def _wrap(cell: str) -> str:
    return cell if cell.isalpha() and cell.lower() not in ("true", "false") else f"[{cell}]"


def _unwrap(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if cell[:1] == "[" and cell[-1] == "]" else cell
