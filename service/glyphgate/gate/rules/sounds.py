"""Spells text by sound, character for character, so that homophones become equal."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import code_points, text_of


@cache
def _tables() -> tuple[NDArray[np.uint32], dict[str, int]]:
    """Code point, and toneless syllable, to the one character that stands for that sound."""
    # Imported late: its tables take 50 MB that a server without homophone rules never needs.
    from pypinyin.contrib.tone_convert import to_normal
    from pypinyin.pinyin_dict import pinyin_dict

    toneless = cache(to_normal)
    table = np.arange(0x110000, dtype="<u4")
    spellings: dict[str, int] = {}
    for point, readings in pinyin_dict.items():
        table[point] = spellings.setdefault(toneless(readings.partition(",")[0]), point)
    return table, spellings


def by_sound(points: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Each character by its commonest reading. One with no pinyin stays as it is."""
    return _tables()[0].take(points)


def phrase_sounds(phrase: str) -> set[str]:
    """`by_sound`, and also the phrase as it is read whole: 银行 is yin hang, not yin xing."""
    from pypinyin import lazy_pinyin

    plain, spellings = text_of(by_sound(code_points(phrase))), _tables()[1]
    # Its annotation asks for a string, but only a list keeps a syllable for each character.
    blanks: Any = lambda run: [""] * len(run)  # noqa: E731
    syllables = lazy_pinyin(phrase, errors=blanks)
    pairs = zip(syllables, plain, strict=True)
    return {plain, "".join(chr(spellings.get(syllable, ord(c))) for syllable, c in pairs)}
