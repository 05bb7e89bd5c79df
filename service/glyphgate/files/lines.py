"""Files with a text on each line: plain, or with fastText's labels."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from glyphgate.files.columns import ColumnFinder
from glyphgate.files.grids.delimited import DELIMITERS, flags_for, guess_delimiter, odd_delimiter
from glyphgate.files.grids.header import ID, are_keys, leading_keys
from glyphgate.files.labels import hash_separator
from glyphgate.files.table import FileOptions, Row, Table
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.display import excerpt

PLAIN_ENDINGS = (".txt", ".text", ".log", ".train", ".valid", ".dev", ".test", "")

# Scripts that write fastText files through a CSV library put a comma beside a label.
_LABEL = re.compile(r"(?:[,，;]|(?<![^\s,，;]))__label__([^\s,，;]+)(?:\s*[,，;](?!__label__))?")
_LABEL_UP_TO_SPACE = re.compile(r"(?<!\S)__label__(\S+)(?: ,)?")
_LABEL_FIRST = re.compile(r'"?__label__')
_ID_FIRST = re.compile(rf"{ID.pattern}[\s,;]+(?=__label__)")
_QUOTED = re.compile(r'"__label__|" |__label__\S*[,;]"|".*"[,;]"?__label__')
_CELLS = re.compile(r"__label__\S*[,;]")
_COMMENT = "__comment__"  # doccano writes its annotators' comments after the text
_CHINESE = "[\u2018-\u2026\u3001-\u9fff\uf900-\ufaff\uff01-\uff5e\U00020000-\U0003ffff]"
_WORD_BREAK = re.compile(f"(?<={_CHINESE}) | (?={_CHINESE})")


def read_plain(lines: Iterator[str], head: Sequence[str], finder: ColumnFinder) -> Table:
    distinct = list(dict.fromkeys(head))
    for delimiter in filter(None, (odd_delimiter(distinct), *sorted(DELIMITERS), " ")):
        if _are_columns([line.strip().split(delimiter) for line in distinct], delimiter):
            numbered_columns = ColumnFinder(FileOptions(no_header=True), labelled=False)
            is_guessed = delimiter == guess_delimiter(head, numbered_columns, "\t")
            flags = flags_for(distinct, delimiter, finder, is_guessed)
            finder.warnings.append(
                f"the lines look like columns parted by {delimiter!r}, but each is read as one "
                f"text; to leave the rest out, give {flags}"
            )
            break
    numbered = ((at, line.removesuffix("\n")) for at, line in enumerate(lines, 1) if line.strip())
    return Table(["text"], (Row(f"line {at}", [text], text) for at, text in numbered))


def _are_columns(rows: Sequence[Sequence[str]], delimiter: str) -> bool:
    parted = [cells for cells in rows if len(cells) > 1]
    if delimiter == "\t":
        return 2 * len(parted) >= len(rows)
    # Texts hold commas and spaces too, so one end must hold ids or labels.
    ends_in_keys = delimiter != " " and are_keys([cells[-1] for cells in parted])
    return 10 * len(parted) >= 9 * len(rows) and bool(leading_keys(parted) or ends_in_keys)


def is_fasttext(head: Sequence[str]) -> bool:
    """An export of a project that is not finished has labels on only some lines."""
    labelled = sum(1 for line in head if _LABEL.search(line))
    return 2 * labelled >= len(head) or any(map(_LABEL_FIRST.match, head))


def read_fasttext(lines: Iterator[str], head: Sequence[str], finder: ColumnFinder) -> Table:
    separator = finder.options.label_separator
    known = {label for line in head for label in _LABEL.findall(line)}
    for token in (token for line in head for token in _LABEL_UP_TO_SPACE.findall(line)):
        if not separator and "," in token and known.issuperset(token.split(",")):
            finder.warnings.append(
                f'in "{excerpt(token)}", what follows the comma is read as text; if it is a '
                'label too, give --label-separator ","'
            )
            break
    rows = (_fasttext_row(f"line {at}", record, separator) for at, record in _records(lines))
    return Table(["text", "label"], rows)


def _records(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Each with its line's number. One in quotes may run over several lines."""
    start, size, held = 0, 0, list[str]()
    for number, line in enumerate(lines, 1):
        size = size + len(line) if held else 0
        if held and ("__label__" in line or size > MAX_CHARACTERS):  # the quote was a stray one
            yield from ((at, own) for at, own in enumerate(held, start) if own.strip())
            held = []
        is_odd = line.count('"') % 2
        if held or (is_odd and _QUOTED.match(line)):
            start = start if held else number
            held.append(line)
            if is_odd and len(held) > 1:
                yield start, "".join(held)
                held = []
        elif line.strip().strip(",;"):
            yield number, line
    yield from ((at, own) for at, own in enumerate(held, start) if own.strip())


def _fasttext_row(place: str, line: str, separator: str | None) -> Row:
    if _QUOTED.match(line):
        delimiter = ";" if re.match(r'[^\s,]*;"', line) else ","
        with suppress(csv.Error):
            line = " ".join(next(csv.reader([line.strip()], delimiter=delimiter, strict=True)))
    elif _CELLS.match(line):
        line = line.rstrip().rstrip(",;")  # a spreadsheet's empty cells
    line = line.partition(_COMMENT)[0]
    pattern = _LABEL_UP_TO_SPACE if separator in (",", "，", ";") else _LABEL
    if (first := _ID_FIRST.match(line)) and pattern.sub("", line[first.end() :]).strip():
        line = line[first.end() :]
    split = hash_separator(()).split if separator == "#" else lambda token: token.split(separator)
    names = (name for token in pattern.findall(line) for name in split(token))
    labels = tuple(dict.fromkeys(name.removeprefix("__label__") for name in names if name))
    # fastText needs Chinese cut into words. The texts that a model will be asked about are not.
    text = _WORD_BREAK.sub("", " ".join(pattern.sub(" ", line).split()))
    return Row(place, [text, ",".join(labels)], text, labels or None)
