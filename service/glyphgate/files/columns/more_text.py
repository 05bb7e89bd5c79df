"""Signs that a file has more text than the one column that would be read."""

import re
import shlex
from collections.abc import Sequence

from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

_OTHER_HALF = re.compile(
    r"(.+[_ ])?(title|subject|headline|body)|.*标题|题目|正文|(text|sentence)_?[b2]"
)
_REMARKS = re.compile(r"comments|(predicted_labels?|model_label|ranking|scores|error)(_\d+)?")
_WORDS = re.compile(r"[\u3400-\u9fff]|[A-Za-z]+ ")
_FEWEST_WORDS = 6


def other_halves(names: Sequence[str], columns: Sequence[Sequence[str]]) -> list[int]:
    """Columns that hold words, and are named as a part of the text, such as a title."""
    return [
        at
        for at, name in enumerate(names)
        if _OTHER_HALF.fullmatch(normalize(name).strip()) and any(map(_is_text, columns[at]))
    ]


def _is_text(cell: str) -> bool:
    """Not a blank, a number or a flag, such as has_title holds."""
    return any(map(str.isalpha, cell)) and cell.strip().lower() not in ("true", "false")


def wordy_columns(names: Sequence[str], columns: Sequence[Sequence[str]]) -> list[int]:
    """Columns whose cells read like sentences, and differ from row to row."""

    def is_wordy(cells: Sequence[str]) -> bool:
        starts = {cell[:200] for cell in cells if not cell.startswith(("[", "{"))}
        return 3 * sum(len(_WORDS.findall(one)) >= _FEWEST_WORDS for one in starts) > len(cells)

    return [
        at
        for at, name in enumerate(names)
        if not _REMARKS.fullmatch(normalize(name).strip()) and is_wordy(columns[at])
    ]


def choices(names: Sequence[str], text: int, others: Sequence[int]) -> str:
    """The flags to choose between."""
    every = ",".join(names[at].strip() for at in sorted([text, *others]))
    return (
        f"give --text-column {as_argument(every)} to read them as one text, or --text-column "
        f"{as_argument(names[text].strip())} for that alone"
    )


def as_argument(value: str) -> str:
    """As a user types it in a shell."""
    shown = excerpt(value, 200)
    return shown if re.fullmatch(r"[\w.,-]+", shown) else shlex.quote(shown)
