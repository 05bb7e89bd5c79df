"""A rule's `any_file`: phrases on lines of their own, between separators, or in JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from glyphgate.errors import RuleError
from glyphgate.gate.editable import MAX_PHRASE, quoted, read_text
from glyphgate.gate.rules.folding import fold

_CELL = re.compile(r' *"([^"]*)" *(?=[,;|、]|$)|([^,;|、]+)')
_HAN_SPACE = re.compile(r"(?<=[\u4e00-\u9fff]) +| +(?=[\u4e00-\u9fff])")
_HAN_WORDS = re.compile(r"[\u4e00-\u9fff]{2} +[\u4e00-\u9fff]{2}")
_OTHER_COLUMN = re.compile(r"=| \d+$")
_NUMBER = re.compile(r"-?\d{1,4}|\d+\.\d+")
# A topic such as #退货# is a phrase.
_COMMENT = re.compile(r"#(?![^# ]+#$)")
_BULLET = re.compile(r"^(?:[-*•] +|\d+[.)、](?![!-~]) *)")
# [微笑] is a phrase. JSON under a comment or a Markdown fence is refused, not read as lines.
_JSON_START = re.compile(r"""(?:(?://|#|```).*\n|\s)*[\[{]\s*(?:["'{]|\[\s*"|[\]}]\s*$)""")
_PHRASE_FIELDS = ("word", "phrase", "keyword", "text")
_AROUND = " ,;|、"

_ONE_A_LINE = "keep only the phrases, one on each line"
_AS_ONE = "is read as one phrase; for several, put each on its own line, and for one, quote it"
_AS_SEVERAL = "is read as several phrases; for one, put it in double quotes"
_AS_ROW = f"is read as several phrases; if the lines are a table, {_ONE_A_LINE}"
_TOO_LONG = f"has over {MAX_PHRASE} characters, and is left out"

_Entry = tuple[str, str]
"""A place in the file, and the phrase there."""
_Row = list[tuple[str, bool]]
"""What stands between a line's separators, and whether it was in quotes."""
_Doubts = dict[str, list[_Entry]]
"""By message, what may have been misread."""


def read_word_list(path: Path, warn: Callable[[str], None]) -> list[str]:
    """Its phrases, folded and without repeats. Each kind of doubt gives one warning."""
    content = read_text(path)
    if not content.strip():
        raise RuleError(f'{path}: is empty, as if cut short; for no phrases, write "# none" in it')
    doubts: _Doubts = defaultdict(list)
    try:
        entries = (_from_json if _JSON_START.match(content) else _from_lines)(content, doubts)
    except ValueError as error:
        raise RuleError(f"{path}: {error}; {_ONE_A_LINE}") from error
    doubts[_TOO_LONG] = [entry for entry in entries if len(entry[1]) > MAX_PHRASE]
    phrases = [phrase for _, phrase in entries if 0 < len(phrase) <= MAX_PHRASE]
    for message, own in doubts.items():
        if own:
            (place, text), more = own[0], f" ({len(own) - 1:,} more like it)" * (len(own) > 1)
            problem = (
                f"{path}: {place}: {quoted(text[:20])}{'…' * (len(text) > 20)}{more} {message}"
            )
            if not phrases:
                raise RuleError(f"{problem}, so no phrase remains; {_ONE_A_LINE}")
            warn(problem)
    return list(dict.fromkeys(phrases))


def _from_lines(content: str, doubts: _Doubts) -> list[_Entry]:
    folded = fold(content.replace("\t", "|"), simplified=True)
    lines = {
        f"line {number}": stripped
        for number, line in enumerate(folded.split("\n"), 1)
        if (stripped := line.strip(_AROUND)).strip(_AROUND + '"') and not _COMMENT.match(stripped)
    }
    if len(lines) > 1 and all(map(_BULLET.match, lines.values())):
        lines = {place: _BULLET.sub("", line) for place, line in lines.items()}
    rows = {place: _cells(line) for place, line in lines.items()}
    is_crowded = len(lines) == 1 or _is_crowded(lines, rows, doubts)
    entries = []
    for place, line in lines.items():
        row = rows[place]
        if len(line) > MAX_PHRASE or is_crowded:
            words = _split(row, len(lines) == 1, place, doubts)
        # Among lines of one phrase, a comma or a space is more likely part of a phrase.
        elif len(row) > 1 and not re.search("[,;]", line) and not _NUMBER.fullmatch(row[-1][0]):
            words = [cell for cell, _ in row]
            doubts[_AS_SEVERAL].append((place, line))
        else:
            words = [row[0][0] if len(row) == 1 else line]
            is_quoted = len(row) == 1 and row[0][1]
            if not is_quoted and (len(row) > 1 or _seems_several(line)):
                doubts[_AS_ONE].append((place, line))
        entries += [(place, word) for word in words]
    return entries


def _cells(line: str) -> _Row:
    cells = ((inside or bare, bool(inside)) for inside, bare in _CELL.findall(line))
    return [(text, is_quoted) for cell, is_quoted in cells if (text := cell.strip(' "'))]


def _words(cell: str) -> list[str]:
    """Its parts between spaces, unless they are too short to be words, as in 加 微信."""
    parts = _HAN_SPACE.split(cell) if " " in cell else [cell]
    return parts if sum(len(part) == 1 for part in parts) * 4 <= len(parts) else [cell]


def _seems_several(text: str) -> bool:
    return len(_words(text)) > 2 or bool(_HAN_WORDS.search(text) or _OTHER_COLUMN.search(text))


def _split(row: _Row, is_alone: bool, place: str, doubts: _Doubts) -> list[str]:
    """The phrases of a line that may hold several. Two words may as well be one phrase."""
    phrases = []
    for cell, is_quoted in row:
        words = [cell] if is_quoted else _words(cell)
        if len(words) == 2 and not (is_alone and _HAN_WORDS.search(cell)):
            words = [cell]
        is_unclear = _seems_several(cell) or len(_HAN_SPACE.findall(cell)) > 1
        if len(words) < 3 and not is_quoted and is_unclear:
            doubts[_AS_SEVERAL if len(words) == 2 else _AS_ONE].append((place, cell))
        phrases += words
    return phrases


def _is_crowded(lines: dict[str, str], rows: dict[str, _Row], doubts: _Doubts) -> bool:
    """Whether most lines hold several phrases. A table is refused, since a count or a category
    would fire on every text that holds it."""
    marked = [place for place, line in lines.items() if _OTHER_COLUMN.search(line)]
    separated = {place: [cell for cell, _ in row] for place, row in rows.items() if len(row) > 1}
    spaced = {place: words for place, line in lines.items() if len(words := _words(line)) > 2}
    wide, half = spaced | separated, len(lines) / 2
    is_table = len(wide) > half and _has_other_column(list(wide.values()))
    if len(marked) > half or (is_table and len(separated) > half):
        place = marked[0] if len(marked) > half else next(iter(separated))
        raise ValueError(f"{place}: {quoted(lines[place])} has several columns, as most lines do")
    if is_table or len(wide) <= half:
        return False
    first = next(iter(wide))
    if len(separated) <= half:
        doubts[_AS_SEVERAL].append((first, lines[first]))
    elif len(set(map(len, wide.values()))) == 1:
        doubts[_AS_ROW].append((first, lines[first]))
    return True


def _has_other_column(rows: list[list[str]]) -> bool:
    """Whether a column holds numbers, or a few values again and again."""
    return any(
        sum(bool(_NUMBER.fullmatch(cell)) for cell in column) >= len(column) / 2
        or len(set(column)) <= len(column) / 2
        for column in (*zip(*rows, strict=False), [row[-1] for row in rows])
    )


def _from_json(content: str, doubts: _Doubts) -> list[_Entry]:
    try:
        document = json.loads(content)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it starts as JSON, but is not one JSON value: {error}") from error
    phrases = _json_phrases(document, doubts)
    return [(f"entry {n}", fold(one, simplified=True).strip()) for n, one in enumerate(phrases, 1)]


def _json_phrases(document: list[object] | dict[str, object], doubts: _Doubts) -> Iterator[str]:
    if isinstance(document, dict):
        values = list(document.values())
        if not any(map(_holds_text, values)):  # each phrase with a count, a weight or its tokens
            yield from document
            return
        groups = {key: value for key, value in document.items() if isinstance(value, list)}
        if not groups or not all(map(_holds_text, filter(None, groups.values()))):
            raise ValueError("it is a JSON object whose keys and values could both be the phrases")
        if len(groups) > 1:
            message = "is read as a name, and only the list under it as phrases"
            doubts[message] += [("key", key) for key in groups]
        document = [item for group in groups.values() for item in group]
    for number, item in enumerate(document, 1):
        if isinstance(item, dict):
            item = next((item[name] for name in _PHRASE_FIELDS if name in item), None)
        if not isinstance(item, str | int) or isinstance(item, bool):
            fields = ", ".join(_PHRASE_FIELDS)
            raise ValueError(f"JSON entry {number} is neither text nor an object with {fields}")
        yield str(item)


def _holds_text(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(
        isinstance(item, str) or (isinstance(item, dict) and item is not value) for item in items
    )
