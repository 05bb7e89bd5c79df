"""Spells text by sound, with one character for each syllable, so that homophones become equal."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import code_points, text_of

_NEAR = re.compile(r"(?<=^[zcs])h|(?<=[aei]n)g$")
_VOWEL = re.compile("[aeiouv]")


@cache
def _readings() -> dict[int, tuple[str, ...]]:
    """Each character's first two syllables without their tones, the commonest first."""
    # Imported late: its tables take 50 MB that a server without homophone rules never needs.
    from pypinyin.contrib.tone_convert import to_normal
    from pypinyin.pinyin_dict import pinyin_dict

    toneless = cache(to_normal)
    first_two = cache(lambda own: tuple(dict.fromkeys(map(toneless, own.split(","))))[:2])
    return {point: first_two(own) for point, own in pinyin_dict.items()}


@cache
def _tables() -> tuple[NDArray[np.uint32], dict[str, int]]:
    """Code point, and syllable, to the one character that stands for that sound."""
    table = np.arange(0x110000, dtype="<u4")
    spellings: dict[str, int] = {}
    for point, readings in _readings().items():
        table[point] = spellings.setdefault(readings[0], point)
    return table, spellings


def by_sound(points: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Each character by its commonest reading. One with no pinyin stays as it is."""
    return _tables()[0].take(points)


def has_sound(phrase: str) -> bool:
    return not _readings().keys().isdisjoint(map(ord, phrase))


def has_latin_vowel(phrase: str) -> bool:
    """Without one, none of its letters can be read as pinyin."""
    return bool(_VOWEL.search(phrase))


def phrase_sounds(phrase: str) -> list[str]:
    """`by_sound`, and also the phrase as it is read whole: 银行 is yin hang, not yin xing."""
    from pypinyin import lazy_pinyin

    plain, spellings = text_of(by_sound(code_points(phrase))), _tables()[1]
    # Its annotation asks for a string, but only a list keeps a syllable for each character.
    blanks: Any = lambda run: [""] * len(run)  # noqa: E731
    pairs = zip(lazy_pinyin(phrase, errors=blanks), plain, strict=True)
    return sorted({plain, "".join(chr(spellings.get(syllable, ord(c))) for syllable, c in pairs)})


def ambiguous_pinyin(spelt: str) -> Iterator[str]:
    """Its pinyin, if that may be split in another way: lianai is 恋爱, but reads as lia nai."""
    syllables = [_readings().get(ord(c), (c,))[0] for c in spelt]
    if any(syllable[0] in "aeo" for syllable in syllables[1:]):
        yield "".join(syllables)


class Alphabet(NamedTuple):
    """The sounds that a cloaked phrase is sought in, each as the code point that stands for it."""

    first: NDArray[np.uint32]
    """By character. One with no pinyin stands for itself."""
    second: NDArray[np.uint32]
    """By character, another sound that it has, or 0."""
    is_chinese: NDArray[np.bool_]
    of_pinyin: dict[str, int]
    syllable: re.Pattern[str]


@cache
def alphabet(near: bool) -> Alphabet:
    """ü is u, as people type it. With `near`, zh, ch, sh, -ng and l are z, c, s, -n and n."""
    sounds: dict[str, int] = {}
    of_pinyin = {}
    for syllable, point in _tables()[1].items():
        sound = syllable.replace("v", "u")
        if near:
            sound = re.sub("^l", "n", _NEAR.sub("", sound))
        of_pinyin[syllable] = of_pinyin[syllable.replace("v", "u")] = sounds.setdefault(
            sound, point
        )
    first, second = np.arange(0x110000, dtype="<u4"), np.zeros(0x110000, "<u4")
    is_chinese, points = np.zeros(0x110000, np.bool_), list(_readings())
    first[points] = [of_pinyin[own[0]] for own in _readings().values()]
    second[points] = [of_pinyin.get(own[-1], 0) for own in _readings().values()]
    second[second == first], is_chinese[points] = 0, True
    return Alphabet(first, second, is_chinese, of_pinyin, _syllable_pattern(list(of_pinyin)))


def _syllable_pattern(syllables: list[str]) -> re.Pattern[str]:
    """The longest syllable, but one that leaves the next its consonant: yangou is yan gou."""
    ordered = sorted(filter(_VOWEL.search, syllables), key=lambda one: (one[0], -len(one)))
    any_one = "|".join(
        f"{initial}(?:{'|'.join(one[1:] for one in group)})"
        for initial, group in groupby(ordered, key=lambda one: one[0])
    )
    return re.compile(f"(?:{any_one})(?!{_VOWEL.pattern})|{any_one}")
