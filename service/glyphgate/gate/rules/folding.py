"""How rules see a text, whatever the model: in one case and width, and with its line breaks."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.rules.styled import AS_DIGITS, plain_forms
from glyphgate.text.han import simplified_table
from glyphgate.text.normalize import INVISIBLE, Normalization, code_points, text_of
from glyphgate.text.windows import Span

END = "\x01"
"""Follows each text of a batch. Folding drops this control character, so no phrase holds it."""

_LINE_BREAKS = (0x0A, 0x0B, 0x0C, 0x0D, 0x85, 0x2028, 0x2029)


@cache
def _table(simplified: bool, plain: bool, numerals: bool) -> NDArray[np.uint32]:
    if numerals:
        digits = np.arange(len(table := _table(simplified, plain, False)), dtype=np.uint32)
        digits[list(AS_DIGITS)] = list(AS_DIGITS.values())
        return digits.take(table)
    table = Normalization.KEEP_FORMS.table.copy()
    for first, last in INVISIBLE:
        table[first : last + 1] = 0
    table[list(_LINE_BREAKS)], table[ord("\t")] = ord("\n"), ord(" ")
    if plain:
        forms = dict(plain_forms())
        table[list(forms)] = table[list(forms.values())]
    return simplified_table().take(table) if simplified else table


@cache
def _is_styled(simplified: bool) -> NDArray[np.bool_]:
    return np.asarray(_table(simplified, True, False) != _table(simplified, False, False))


@cache
def _is_numeral(simplified: bool) -> NDArray[np.bool_]:
    return np.asarray(_table(simplified, True, True) != _table(simplified, True, False))


def fold(text: str, simplified: bool = False, plain: bool = False, numerals: bool = False) -> str:
    """With `plain`, ⓢ and ㈢ become s and 三. With `numerals`, 三 and 叁 become 3."""
    table = _table(simplified, plain, numerals)
    return text.replace("\r\n", "\n").translate(table.data).replace("\0", "")


class FoldedTexts:
    """Texts end to end, folded once for all rules."""

    def __init__(
        self, texts: Sequence[str], simplified: bool, plain: bool = False, numerals: bool = False
    ) -> None:
        self.sent, self._simplified = "\0".join([*texts, ""]), simplified
        self._sent_starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        sent, starts = code_points(self.sent), np.array(self._sent_starts)
        mapped = _table(simplified, plain, numerals).take(sent)
        if "\r\n" in self.sent:
            mapped[:-1][(sent[:-1] == ord("\r")) & (sent[1:] == ord("\n"))] = 0
        mapped[starts[1:] - 1] = ord(END)
        origins = (mapped != 0).nonzero()[0]
        self.points, self.origins = mapped.take(origins), origins.data
        """`origins` has each folded character's offset in `sent`."""
        self.text = text_of(self.points)
        self.starts: list[int] = origins.searchsorted(starts).tolist()

    def styled_rows(self) -> list[int]:
        """The texts that read differently with `plain`."""
        return self._rows_with(_is_styled(self._simplified))

    def numeral_rows(self) -> list[int]:
        """The texts with a Chinese numeral, which `numerals` reads as a digit."""
        return self._rows_with(_is_numeral(self._simplified))

    def _rows_with(self, characters: NDArray[np.bool_]) -> list[int]:
        places = characters.take(self.points).nonzero()[0]
        if not len(places):
            return []
        return sorted(set((np.searchsorted(self.starts, places, "right") - 1).tolist()))

    def span_of(self, row: int) -> Span:
        return self.starts[row], self.starts[row + 1] - 1

    def sent_span(self, row: int, span: Span) -> Span:
        """Where a non-empty span stands in its own text as sent."""
        before = self._sent_starts[row]
        return self.origins[span[0]] - before, self.origins[span[1] - 1] + 1 - before
