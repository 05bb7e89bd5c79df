"""The marks of social media: reposts, links, mentions, topics and emoticons.

A model that did not learn from such marks takes the words in them for the writer's own.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from glyphgate.text.emoticons import is_emoticon
from glyphgate.text.normalize import code_points
from glyphgate.text.ragged import starts_of

_HAN = "\u3400-\u9fff"
_NAME = r"[^\s@＠,，.。:：;；!！?？、]{1,30}"
_UNHAPPY = "☹👎👿💀💔💢💩🖕😑-😖😞-😭😰😱😵😾😿🙁🙄🤡🤢🤦🤬🤮🥲🥺"
_PATTERNS = {
    "repost": r"(?:[/／]{2}\s{0,3}|\bRT )[@＠](?s:.*)",
    "link": rf"(?i:https?://|www\.|[a-z0-9-]{{1,20}}\.(?:com|cn|net|tv|me|ly)/)"
    rf"(?:[/=#][{_HAN}]+|[!-~])*",
    "mention": rf"(?:回复\s?)?[@＠](?![A-Za-z0-9-]{{1,30}}\.[a-z]){_NAME}[:：]?",
    "topic": r"(?<!&)[#＃](?:[^#＃\n]{0,39}[^#＃\s][#＃]|[^\W\d]\w{0,19})",
    # `_marks` keeps only those that an app has, since brackets also hold brands and attachments.
    "emoticon": rf"\[[{_HAN}A-Za-z0-9_]{{1,16}}\]|[{_UNHAPPY}]",
}
_MARK = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
# Each mark but a link from "www." holds one of these signs, and a table finds them far sooner.
_IS_SIGN = np.zeros(0x20000, np.bool_)
_IS_SIGN[code_points("@＠#＃/[")] = True
for _span in re.findall(".(?:-.)?", _UNHAPPY):
    _IS_SIGN[ord(_span[0]) : ord(_span[-1]) + 1] = True
_USUAL_SHARE, _FEWEST_USUAL = 0.03, 20


def own_words(texts: Sequence[str], usual: Collection[str] = ()) -> dict[int, str]:
    """For each text with a mark of a kind that is not `usual`, what remains without those marks.

    Nothing remains of a text with an emoticon, since that can overturn what the words say.
    """
    found = {}
    for row in _rows_with_signs(texts):
        text = texts[row]
        if marks := [mark for mark in _marks(text) if mark.lastgroup not in usual]:
            bounds = [0, *(bound for mark in marks for bound in mark.span()), len(text)]
            rest = " ".join(map(text.__getitem__, map(slice, bounds[::2], bounds[1::2])))
            found[row] = "" if any(mark["emoticon"] for mark in marks) else rest.strip()
    return found


def usual_marks(texts: Sequence[str]) -> tuple[str, ...]:
    """The kinds that so many of these texts have that a gate fitted on them covers those too."""
    counts: Counter[str | None] = Counter()
    for row in _rows_with_signs(texts):
        counts.update({mark.lastgroup for mark in _marks(texts[row])})
    least = max(_USUAL_SHARE * len(texts), _FEWEST_USUAL)
    return tuple(kind for kind in _PATTERNS if counts[kind] >= least)


def _marks(text: str) -> list[re.Match[str]]:
    return [
        mark for mark in _MARK.finditer(text) if mark[0][0] != "[" or is_emoticon(mark[0][1:-1])
    ]


def _rows_with_signs(texts: Sequence[str]) -> list[int]:
    whole, rows = "".join(texts), set[int]()
    if len(places := _IS_SIGN.take(code_points(whole), mode="clip").nonzero()[0]):
        rows.update((starts_of(map(len, texts)).searchsorted(places, "right") - 1).tolist())
    if "www." in whole:
        rows.update(row for row, text in enumerate(texts) if "www." in text)
    return sorted(rows)
