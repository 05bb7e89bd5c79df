"""What the model made of a batch of whole texts: the gate's input."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores
from glyphgate.errors import GlyphgateError
from glyphgate.prediction import Evidence, Window
from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Indexes, Ragged
from glyphgate.text.windows import Span


class Unmarked(NamedTuple):
    """What the model made of some texts without their mentions, links, topics and reposts."""

    rows: Indexes
    readings: "Readings | None"
    """With a row for each of `rows`, if there are any."""
    wordless: Indexes
    """The rows whose marks leave no words to go by."""


@dataclass(slots=True)
class Readings:
    """Columns, with a row for each text. A row that has an error holds finite filler."""

    texts: TextBatch
    unknown: NDArray[np.bool_]
    """For each of `texts.points.values`, whether the model has no token for it."""
    probabilities: Scores
    """Aggregated over the windows."""
    labels: Choices
    attention: NDArray[np.float64]
    disagreement: NDArray[np.float64]
    """Share of the text whose windows have another label; 0 where one window decided."""
    focus_starts: Indexes
    focus_ends: Indexes
    """The span of `texts.points.values` that `probabilities` describe: the whole text, or under
    `any:LABEL` the passage that was found."""
    windows: dict[int, list[Window]]
    """Of the texts that were read in several parts."""
    errors: dict[int, GlyphgateError]
    any_label: int | None = None
    passages: dict[int, tuple[Evidence, float]] = field(default_factory=dict)
    """Where one passage gave a long text its label: that passage, and the reliability it needs."""
    hardest: dict[int, Span] = field(default_factory=dict)
    """For each text of `windows`, the span as sent that a second opinion should read."""
    is_parts: bool = False
    """The rows are not the texts, but spans of them."""
    unmarked: Unmarked | None = None

    def __len__(self) -> int:
        return len(self.probabilities)

    @property
    def focused(self) -> Ragged:
        points = self.texts.points
        if not (self.windows or self.is_parts):
            return points
        return Ragged.cut(points.values, self.focus_starts, self.focus_ends - self.focus_starts)

    def checked(self) -> "Readings":
        """Raises the first text's error, if any has one."""
        if self.errors:
            raise self.errors[min(self.errors)]
        return self
