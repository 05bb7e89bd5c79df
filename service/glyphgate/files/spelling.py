"""One label in several spellings, and several labels taken for one."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import product

from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

_ENDING = re.compile(r"(?<=\d)\.0+$|(?<=[^.])\.$")
_SEPARATORS = ",，;；|、"
_SEPARATORS_OR_NAMES = "#/+& "  # also found inside one label's name


def respellings(counts: Counter[str], known: Collection[str]) -> dict[str, str]:
    """Maps a label to the one known label that it fits or, with none, to its commonest spelling."""
    fitting = defaultdict(list)
    for label in known:
        fitting[_plain(label)].append(label)
    changes = {}
    for label, _ in counts.most_common():
        fits = fitting.setdefault(_plain(label), [label])
        if len(fits) == 1 and fits[0] != label:
            changes[label] = fits[0]
    return changes


def _plain(label: str) -> str:
    composed = unicodedata.normalize("NFC", normalize(label))
    return _ENDING.sub("", "".join(composed.casefold().split()))


def doubts(labels: Collection[str], known: Collection[str], level_separator: str) -> Iterator[str]:
    """Signs that a flag is missing."""
    strange = [label for label in labels if label not in known]
    if strange and all(map(str.isdecimal, strange)) and not all(map(str.isdecimal, known)):
        yield "the labels are numbers; --label-names takes a file with their names, from 0"
    everything = {*labels, *known}
    for label, separator in product(strange, _SEPARATORS + _SEPARATORS_OR_NAMES):
        parts = [part.strip() for part in label.split(separator) if part.strip()]
        if separator in level_separator:
            continue
        if len(parts) > 1 and (separator in _SEPARATORS or everything.issuperset(parts)):
            yield (
                f'the label "{excerpt(label)}" looks like a list, and is read as one label; '
                f'if it is several, give --label-separator "{separator}"'
            )
            return
