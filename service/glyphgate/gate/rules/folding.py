"""How rules see a text, whatever the model: in one case and width, and with its line breaks."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.han import simplified_table
from glyphgate.text.normalize import INVISIBLE, Normalization, code_points, text_of
from glyphgate.text.windows import Span

_LINE_BREAKS = (0x0A, 0x0B, 0x0C, 0x0D, 0x85, 0x2028, 0x2029)
# Follows each text of a batch. Folding drops this control character, so no phrase holds it.
_END = 0x01
_FIRST_IDEOGRAPH_PLANE = 0x20000


@cache
def _table(simplified: bool) -> NDArray[np.uint32]:
    table = Normalization.KEEP_FORMS.table.copy()
    for first, last in INVISIBLE:
        table[first : last + 1] = 0
    table[list(_LINE_BREAKS)], table[ord("\t")] = ord("\n"), ord(" ")
    return simplified_table().take(table) if simplified else table


@cache
def fillers() -> NDArray[np.bool_]:
    """For each code point, whether it may stand in a gap: a space, mark, symbol or emoji."""
    table = np.zeros(0x110000, np.bool_)
    table[:_FIRST_IDEOGRAPH_PLANE] = [not chr(p).isalnum() for p in range(_FIRST_IDEOGRAPH_PLANE)]
    table[[_END, ord("\n")]] = False
    return table


def fold(text: str, simplified: bool = False) -> str:
    return text.replace("\r\n", "\n").translate(_table(simplified).data).replace("\0", "")


class FoldedTexts:
    """Texts end to end, folded once for all rules."""

    def __init__(self, texts: Sequence[str], simplified: bool) -> None:
        joined = "\0".join([*texts, ""])
        self._sent_starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        sent, starts = code_points(joined), np.array(self._sent_starts)
        mapped = _table(simplified).take(sent)
        if "\r\n" in joined:
            mapped[:-1][(sent[:-1] == ord("\r")) & (sent[1:] == ord("\n"))] = 0
        mapped[starts[1:] - 1] = _END
        origins = (mapped != 0).nonzero()[0]
        self._origins, self.points = origins.data, mapped.take(origins)
        self.starts: list[int] = origins.searchsorted(starts).tolist()
        self.text = text_of(self.points)

    @cached_property
    def letters(self) -> NDArray[np.intp]:
        """The offsets of all but the fillers."""
        return np.flatnonzero(~fillers().take(self.points))

    def span_of(self, row: int) -> Span:
        return self.starts[row], self.starts[row + 1] - 1

    def sent_span(self, row: int, span: Span) -> Span:
        """Where a non-empty span stands in its own text as sent."""
        before = self._sent_starts[row]
        return self._origins[span[0]] - before, self._origins[span[1] - 1] + 1 - before
