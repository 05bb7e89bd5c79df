"""What the model made of a whole text: the gate's input."""

from collections.abc import Sequence
from dataclasses import dataclass

from glyphgate.prediction import Window
from glyphgate.text.normalize import NormalizedText
from glyphgate.text.vocabulary import TokenIds


@dataclass(slots=True)
class Reading:
    text: NormalizedText
    probabilities: Sequence[float]
    """For each label, after the windows merge. Always finite."""
    label: int
    attention: float
    windows: Sequence[Window]
    disagreement: float
    """Share of the text whose windows have another label; 0 where one window decided."""
    focus: tuple[int, int]
    """The span of `text.text` that `probabilities` describe: all of it, or under `any:LABEL`
    the window or excerpt that was found."""
    ids: TokenIds
    """The token id of each character of `text.text`; `UNKNOWN` where the model has none."""
    blocks: int
    """The deepest block that ran."""

    @property
    def focused(self) -> str:
        return self.text.text[self.focus[0] : self.focus[1]]
