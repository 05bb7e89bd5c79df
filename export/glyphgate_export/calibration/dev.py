"""What the gate makes of the dev rows at one rung, before it has any threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores
from glyphgate.gate.gate import Gate
from glyphgate.gate.reading import Flags, Readings
from glyphgate.gate.scorers import LEXICON_RUNG, MODEL_RUNG
from glyphgate.text.ragged import Indexes

NEVER = -1.0
"""The score of a row that no threshold would accept."""


@dataclass
class Scored:
    """Columns, with a row for each text."""

    final: Scores
    labels: Choices
    top: Indexes
    """The answer's most probable label."""
    confidence: NDArray[np.float64]
    score: NDArray[np.float64]
    """The highest threshold at which the gate accepts the row."""
    may_leave: Flags
    """False where a text must climb on, however sure the rung is."""

    @classmethod
    def of(cls, gate: Gate, readings: Readings, rung: int) -> "Scored":
        """`gate` has thresholds of 0, so all else that it holds against a row shows."""
        decisions = gate.decide(readings, rung, MODEL_RUNG if rung == LEXICON_RUNG else rung)
        rows, labels = readings.sent_rows, gate.task.choose(decisions.final)
        score = np.where(decisions.accepted & ~decisions.climbing, decisions.least_score, NEVER)
        top = gate.task.top(labels, decisions.final)
        every = cls(decisions.final, labels, top, decisions.gate_score, score, ~decisions.climbing)
        return cls._each([every], lambda column: column[rows])

    @classmethod
    def joined(cls, parts: Sequence["Scored"], rows: Indexes) -> "Scored":
        """`rows` says which row each of the parts' is."""
        order = rows.argsort()
        return cls._each(parts, lambda *columns: np.concatenate(columns)[order])

    def but(self, rows: Flags, other: "Scored") -> "Scored":
        """With the other's in these rows."""
        return self._each([other, self], lambda new, old: np.where(rows, new.T, old.T).T)

    @classmethod
    def _each(cls, parts: Sequence["Scored"], merge: Callable[..., NDArray[Any]]) -> "Scored":
        return cls(*(merge(*(getattr(one, own.name) for one in parts)) for own in fields(cls)))
