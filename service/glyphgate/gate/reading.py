"""The gate's input: a batch of texts, and what the rungs have made of them so far."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores
from glyphgate.errors import GlyphgateError
from glyphgate.gate.lexicon.lexicon import Lexicon, Phrases
from glyphgate.prediction import Evidence, Window
from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Indexes, Ragged
from glyphgate.text.windows import Span

Flags = NDArray[np.bool_]
NO_ROWS = np.zeros(0, np.intp)
T = TypeVar("T")


class Passage(NamedTuple):
    """Under `any:LABEL`, the part of a long text that gave it that label."""

    evidence: Evidence
    needed: float
    """The confidence at which it may be accepted."""
    span: Span
    """In the normalized text."""


@dataclass(slots=True)
class Opinion:
    """What one model made of a batch, as columns. A row that has an error holds finite filler."""

    probabilities: Scores
    """Aggregated over the windows."""
    labels: Choices
    readable: Flags
    attention: NDArray[np.float64]
    disagreement: NDArray[np.float64]
    """Share of the text whose windows have another label; 0 where one window decided."""
    errors: dict[int, GlyphgateError] = field(default_factory=dict)
    windows: dict[int, list[Window]] = field(default_factory=dict)
    """Of the texts that were read in several parts."""
    hardest: dict[int, Span] = field(default_factory=dict)
    """For each text of `windows`, the span as sent that the expert should read."""
    passages: dict[int, Passage] = field(default_factory=dict)

    def take(self, rows: Indexes) -> "Opinion":
        return Opinion(
            self.probabilities[rows],
            self.labels[rows],
            self.readable[rows],
            self.attention[rows],
            self.disagreement[rows],
            _entries(self.errors, rows),
            _entries(self.windows, rows),
            _entries(self.hardest, rows),
            _entries(self.passages, rows),
        )

    def checked(self) -> "Opinion":
        """Raises the first text's error, if any has one."""
        if self.errors:
            raise self.errors[min(self.errors)]
        return self


@dataclass(slots=True)
class Readings:
    """Columns with a row for each *view*: a text as sent, and after one with marks, its own words.

    A row that has an error holds finite filler.
    """

    texts: TextBatch
    phrases: Phrases
    """Of the whole text, or of the passage that gave it its label."""
    owners: Indexes
    """For each view, the position of its text among those that started up the ladder together."""
    errors: dict[int, GlyphgateError]
    any_label: int | None = None
    unmarked: Indexes = field(default_factory=lambda: NO_ROWS)
    """The rows that hold the row before them without its marks."""
    wordless: Indexes = field(default_factory=lambda: NO_ROWS)
    """The rows whose marks leave no words to go by."""
    held: Flags | None = None
    """Which rows a lower rung would have accepted, had audits not raised the threshold."""
    model: Opinion | None = None
    expert: Opinion | None = None

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def sent_rows(self) -> Indexes:
        """The rows that hold the texts as sent."""
        return np.delete(np.arange(len(self)), self.unmarked)

    @property
    def windows(self) -> dict[int, list[Window]]:
        return self.model.windows if self.model else {}

    @property
    def passages(self) -> dict[int, Passage]:
        return self.model.passages if self.model else {}

    @property
    def attention(self) -> NDArray[np.float64]:
        return self.model.attention if self.model else np.zeros(len(self.owners))

    @property
    def phrase_starts(self) -> Indexes:
        """Where the span that `phrases` describes begins in `texts.points.values`."""
        return focus(self.texts, self.passages)[0] if self.passages else self.texts.points.starts

    def with_model(self, opinion: Opinion, lexicon: Lexicon) -> "Readings":
        """The failure of either view of a text is that text's."""
        errors, phrases = self.errors, self.phrases
        if opinion.errors:
            second = set(self.unmarked.tolist())
            errors = {
                row - (row in second): error for row, error in opinion.errors.items()
            } | errors
        if opinion.passages:
            starts, ends = focus(self.texts, opinion.passages)
            phrases = lexicon.find(Ragged.cut(self.texts.points.values, starts, ends - starts))
        return replace(self, phrases=phrases, errors=errors, model=opinion)

    def take(self, rows: Indexes) -> "Readings":
        """Some of the texts, by their rows as sent in ascending order, with all of their views."""
        unmarked = wordless = NO_ROWS
        if len(self.unmarked):
            second = np.intersect1d(self.unmarked, rows + 1)
            rows = np.union1d(rows, second)
            unmarked = rows.searchsorted(second)
        if len(rows) == len(self):
            return self
        if len(self.wordless):
            wordless = np.isin(rows, self.wordless).nonzero()[0]
        return Readings(
            self.texts.take(rows),
            self.phrases.take(rows),
            self.owners.take(rows),
            _entries(self.errors, rows),
            self.any_label,
            unmarked,
            wordless,
            None if self.held is None else self.held[rows],
            self.model and self.model.take(rows),
            self.expert and self.expert.take(rows),
        )


def focus(texts: TextBatch, passages: dict[int, Passage]) -> tuple[Indexes, Indexes]:
    """The span of `texts.points.values` that each answer rests on."""
    starts, ends = texts.points.starts[:-1], texts.points.starts[1:]
    if passages:
        rows, spans = list(passages), np.array([one.span for one in passages.values()])
        starts, ends = starts.copy(), ends.copy()
        starts[rows], ends[rows] = spans.T + starts[rows]
    return starts, ends


def _entries(by_row: dict[int, T], rows: Indexes) -> dict[int, T]:
    if not by_row:
        return {}
    return {at: by_row[row] for at, row in enumerate(rows.tolist()) if row in by_row}
