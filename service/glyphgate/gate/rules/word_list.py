"""A rule's `any_file`: a phrase on each line, or all of them on one line between separators."""

import re
from collections.abc import Callable
from pathlib import Path

from glyphgate.errors import RuleError
from glyphgate.gate.editable import MAX_PHRASE, quoted, read_text
from glyphgate.gate.rules.folding import fold

_SEPARATOR = re.compile(r"[,;|、]|(?<=[\u4e00-\u9fff]) +(?=[\u4e00-\u9fff])")
_COLUMN = re.compile(r"[,;|、=]| \d+$")
_TAB = re.compile(r"\S *\t[ \t]*\S")
# A topic such as #退货# is a phrase.
_COMMENT = re.compile(r"#(?![^# ]+#$)")
_AROUND = ' ,;|、"'
_ONE_A_LINE = "keep only the phrases, one on each line"


def read_word_list(path: Path, warn: Callable[[str], None]) -> list[str]:
    """Its phrases, folded and without repeats."""
    content = read_text(path)
    if not content.strip():
        raise RuleError(f'{path}: is empty, as if cut short; for no phrases, write "# none" in it')
    lines = {
        number: phrase
        for number, line in enumerate(fold(content, simplified=True).split("\n"), 1)
        if (phrase := line.strip(_AROUND)) and not _COMMENT.match(phrase)
    }
    if len(lines) == 1:
        [(number, line)] = lines.items()
        parts = (part.strip(_AROUND) for part in _SEPARATOR.split(line))
        numbered = [(number, part) for part in parts if part]
    else:
        _check_one_column(path, content, lines, warn)
        numbered = list(lines.items())
    for number, phrase in numbered:
        if len(phrase) > MAX_PHRASE:
            problem = f"{quoted(phrase[:20])}… has over {MAX_PHRASE} characters"
            raise RuleError(f"{path}: line {number}: {problem}; {_ONE_A_LINE}")
    return list(dict.fromkeys(phrase for _, phrase in numbered))


def _check_one_column(
    path: Path, content: str, lines: dict[int, str], warn: Callable[[str], None]
) -> None:
    """A second column may be a phrase, a category or a count, and nothing says which."""
    split = [number for number, line in lines.items() if _COLUMN.search(line)]
    if "\t" in content:
        rows = enumerate(content.split("\n"), 1)
        split += [number for number, row in rows if number in lines and _TAB.search(row)]
    if not split:
        return
    place = f"{path}: line {min(split)}: {quoted(lines[min(split)])}"
    if len(split) > len(lines) / 2:
        raise RuleError(f"{place} has several columns, as most lines do; {_ONE_A_LINE}")
    warn(f"{place} is read as one phrase (such lines: {len(split):,}); if it is not, {_ONE_A_LINE}")
