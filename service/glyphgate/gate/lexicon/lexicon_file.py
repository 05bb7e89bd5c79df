"""`lexicon.tsv`: rows of phrase, label and weight, under a line that gives the format's version.

A spreadsheet must hand the file back as it was. So weights are whole numbers, which no locale
respells, and a cell that could be taken for a formula, number or date stands in [brackets].
"""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from glyphgate.errors import RuleError
from glyphgate.gate.editable import MAX_PHRASE, label_problem, quoted, read_text
from glyphgate.text.normalize import Normalization, normalize

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

_COLUMNS = ("phrase", "label", "weight")
_WEIGHT = re.compile(r"\s*(\d{1,6})(?:[.,]00?)?\s*")
_VERSION = re.compile(r"glyphgate lexicon (\d{1,9})")
_NORMALIZATION = re.compile(r"normalization (\d{1,9})")
# Excel writes UTF-8 only with commas or semicolons.
_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons"}
_HEADER = re.compile(r"(?im)^(?=.*\bphrase\b)(?=.*\bweight\b).*?([\t,;])")


class Entry(NamedTuple):
    phrase: str
    label: int
    weight: int


def format_entries(
    entries: Iterable[Entry], labels: Sequence[str], normalization: Normalization
) -> str:
    content = io.StringIO()
    writer = csv.writer(content, delimiter="\t", lineterminator="\n")
    title = f"glyphgate lexicon {FORMAT_VERSION} with normalization {normalization.value}"
    writer.writerows([[title], _COLUMNS])
    writer.writerows((_wrap(e.phrase), _wrap(labels[e.label]), e.weight) for e in entries)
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
    indexes = {label: index for index, label in enumerate(labels)}
    try:
        names = [name.strip().lower() for name in next(rows)]
        if not set(_COLUMNS) <= set(names):
            raise ValueError(f"the header must name the columns {', '.join(_COLUMNS)}")
        phrase, label, weight = map(names.index, _COLUMNS)
        for row in rows:
            if not "".join(row).strip():
                continue
            if len(row) <= max(phrase, label, weight) or "".join(row[len(names) :]).strip():
                raise ValueError(f"expected the header's cells, parted by {_DELIMITERS[header[1]]}")
            written = _unwrap(row[phrase])
            # With its outer space dropped, a learnt "好 " would add to the weight of 好.
            if learnt >= normalization or not _has_outer_space(written):
                yield _entry(written, _unwrap(row[label]), row[weight], indexes, normalization)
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


def _entry(
    phrase: str, label: str, weight: str, indexes: dict[str, int], normalization: Normalization
) -> Entry:
    if "\n" in phrase:
        raise ValueError("a quotation mark above is not closed; put that phrase in [brackets]")
    phrase = normalization.apply(phrase)
    if not 0 < len(phrase) <= MAX_PHRASE:
        raise ValueError(f"a phrase has 1 to {MAX_PHRASE} visible characters")
    if label not in indexes:
        raise ValueError(label_problem(label, list(indexes)))
    if not (number := _WEIGHT.fullmatch(weight)):
        raise ValueError(f"weight {quoted(weight)} is not a whole number of one to six digits")
    return Entry(phrase, indexes[label], int(number[1]))


def _wrap(cell: str) -> str:
    return cell if cell.isalpha() and cell.lower() not in ("true", "false") else f"[{cell}]"


def _unwrap(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if cell[:1] == "[" and cell[-1] == "]" else cell
