"""Cloaks a word as writers do who want to pass a word list. It shares no table with the rules."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from pypinyin import lazy_pinyin

_INITIALS = (("zh", "z"), ("ch", "c"), ("sh", "s"), ("n", "l"))
_FINALS = (("ang", "an"), ("eng", "en"), ("ing", "in"))
_EMOJI = ("😀", "👍🏻", "🇨🇳", "1️⃣", "❤️", "👨‍👩‍👧‍👦", "🏳️‍🌈", "🤦🏽‍♂️", "Ⓜ️", "㊙️")
_KNOWN_CHARACTERS = 3000


def _near_syllables(syllable: str) -> list[str]:
    found = []
    for long, short in _INITIALS:
        if syllable.startswith(long):
            found.append(short + syllable.removeprefix(long))
        elif syllable.startswith(short):
            found.append(long + syllable.removeprefix(short))
    for long, short in _FINALS:
        if syllable.endswith(long):
            found.append(syllable.removesuffix(long) + short)
        elif syllable.endswith(short):
            found.append(syllable.removesuffix(short) + long)
    return found


class Cloaker:
    """Its stand-ins are drawn evenly from the commonest characters of some texts."""

    def __init__(self, texts: Iterable[str], seed: int = 0) -> None:
        self._rng = random.Random(seed)
        counts = Counter(c for text in texts for c in text if "\u4e00" <= c <= "\u9fff")
        self._by_sound: dict[str, list[str]] = defaultdict(list)
        for character, _ in counts.most_common(_KNOWN_CHARACTERS):
            self._by_sound[lazy_pinyin(character)[0]].append(character)
        self.ways: dict[str, Callable[[str], str]] = {
            "repeats": lambda word: self._some(word, self._repeated),
            "near sounds": lambda word: self._some(word, self._near),
            "pinyin": lambda word: self._rng.choice(["", " "]).join(lazy_pinyin(word)),
            "some pinyin": lambda word: self._some(word, lambda _, syllable: syllable),
            "emoji gaps": lambda word: "".join(c + self._emoji() for c in word[:-1]) + word[-1],
            "a mix": self._mixed,
        }
        """Each takes a word of Chinese characters, and gives it back if it cannot cloak it."""

    def _some(self, word: str, change: Callable[[str, str], str]) -> str:
        """Changes one character, and each of the others with even odds."""
        changed = [change(c, syllable) for c, syllable in zip(word, lazy_pinyin(word), strict=True)]
        sure = self._rng.choice([at for at, c in enumerate(word) if changed[at] != c] or [0])
        return "".join(
            changed[at] if at == sure or self._rng.random() < 0.5 else c
            for at, c in enumerate(word)
        )

    def _repeated(self, character: str, syllable: str) -> str:
        return character * self._rng.randint(2, 4)

    def _near(self, character: str, syllable: str) -> str:
        others = [c for near in _near_syllables(syllable) for c in self._by_sound[near]]
        return self._rng.choice(others or [character])

    def _emoji(self) -> str:
        return "".join(self._rng.choices(_EMOJI, k=self._rng.randint(1, 3)))

    def _mixed(self, word: str) -> str:
        """Each character takes a way of its own, and one gap in four takes emoji."""
        parts = []
        for character, syllable in zip(word, lazy_pinyin(word), strict=True):
            ways = [
                self._repeated(character, syllable),
                self._near(character, syllable),
                self._rng.choice(self._by_sound[syllable] or [character]),
                syllable,
            ]
            parts += [self._rng.choice(ways), self._emoji() if self._rng.random() < 0.25 else ""]
        return "".join(parts[:-1])
