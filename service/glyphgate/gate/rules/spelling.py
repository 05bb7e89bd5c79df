"""The string in which phrases are sought: a batch less its fillers, and by sound if need be."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from glyphgate.gate.rules.folding import FoldedTexts
from glyphgate.gate.rules.gaps import Gaps
from glyphgate.gate.rules.sounds import by_sound
from glyphgate.text.normalize import text_of
from glyphgate.text.windows import Span

Hit = tuple[int, int, int]
"""A key, and its span in the string that was searched."""
Search = Callable[[str, int], list[Hit]]
"""Takes a string, and an offset to add to its spans."""


class Style(NamedTuple):
    """The keys of a rule that widen its phrases."""

    homophones: bool = False
    gaps: bool = False
    repeats: bool = False
    near_sounds: bool = False
    pinyin: bool = False

    @property
    def keys_on(self) -> list[str]:
        return [key for key, is_on in zip(self._fields, self, strict=True) if is_on]

    @property
    def uncloaks(self) -> bool:
        return self.repeats or self.near_sounds or self.pinyin

    @property
    def by_sound(self) -> bool:
        return self.homophones or self.near_sounds or self.pinyin


class Spelling:
    """For a style with no more than `homophones` and `gaps`."""

    def __init__(self, texts: FoldedTexts, gaps: Gaps, style: Style) -> None:
        points = by_sound(texts.points) if style.homophones else texts.points
        self._gaps = gaps
        self._text = self._searched = text_of(points) if style.homophones else texts.text
        self._offsets: Sequence[int] = range(len(points))
        self.starts = texts.starts
        """Of the texts, in the string that is searched."""
        if style.gaps:
            letters = gaps.is_letter.nonzero()[0]
            self._searched, self._offsets = text_of(points.take(letters)), letters.data
            self.starts = letters.searchsorted(texts.starts).tolist()

    def hits(self, search: Search, start: int, end: int) -> list[Hit]:
        return search(self._searched[start:end], start)

    def locate(self, phrase: str, whole: str, first: int, last: int) -> Span | None:
        """Where a phrase stands in the folded text. `whole` is its key, with any symbols."""
        start, end = self._offsets[first], self._offsets[last - 1] + 1
        if len(whole) > last - first:
            return self._gaps.around(whole, self._text, start)
        is_tight = end - start == last - first
        return (start, end) if is_tight or self._gaps.allow(self._offsets[first:last]) else None
