"""The gate's output: what one rung decided, and what became of each text on the whole ladder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, highest
from glyphgate.errors import GlyphgateError
from glyphgate.gate.branches import Branches
from glyphgate.gate.evidence import MAX_PHRASES, MAX_PHRASES_IF_SURE, PhraseEvidence
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.reading import Flags, Readings
from glyphgate.gate.scorers import EXPERT_RUNG, LEXICON_RUNG, Floats, Score
from glyphgate.prediction import Evidence, GateStep, ReviewReason, Source
from glyphgate.text.ragged import Indexes

STEPS = tuple(step for step in GateStep if step is not GateStep.UNSPECIFIED)
ALWAYS_RULE, ACCEPTED, RULE, LEXICON, UNDECIDED, EXPERT, CORRECTION = range(len(STEPS))
SOURCES = tuple(
    Source[name] for name in ("RULE", "MODEL", "RULE", "LEXICON", "MODEL", "MODEL", "CORRECTION")
)
"""For each step, who chose the label."""
REASONS = tuple(ReviewReason)
NO_REVIEW, DOUBTFUL, UNFAMILIAR, UNREADABLE, BY_RULE, TIGHTENED = range(len(REASONS))


@dataclass(slots=True)
class Decisions(Score):
    """Columns, with a row for each view. Only those of `leaving` hold an answer."""

    readings: Readings
    rung: int
    """Its position in `RUNGS`."""
    thresholds: Floats
    """The threshold that applied."""
    steps: Indexes
    """Positions in `STEPS`."""
    doubtful: Flags
    """Not accepted by the gate, whether or not a rule decided."""
    reasons: Indexes
    """Positions in `REASONS`."""
    climbing: Flags
    """The texts that go on to the next rung."""
    judges_final: bool
    """Otherwise `gate_score` is about the model's own labels."""
    lexicon: Lexicon
    rules: dict[int, tuple[str, list[Evidence]]] = field(default_factory=dict)
    """Where rules chose a label, the first one's id, and what they matched."""
    branches: Branches | None = None
    """None unless the labels have levels, and the bundle a threshold for them."""
    _phrases: PhraseEvidence | None = None

    @property
    def escalated(self) -> bool:
        return self.rung == EXPERT_RUNG

    @property
    def leaving(self) -> Indexes:
        """The rows that have their last answer."""
        readings, stays = self.readings, ~self.climbing
        if readings.errors or len(readings.unmarked):
            stays[[*readings.errors, *readings.unmarked.tolist()]] = False
        return stays.nonzero()[0]

    def climbers(self) -> Readings:
        """The texts for the next rung."""
        readings = self.readings
        if np.count_nonzero(held := self.reasons == TIGHTENED):
            readings = replace(readings, held=held)
        return readings.take(self.climbing.nonzero()[0])

    @property
    def phrases(self) -> PhraseEvidence:
        """For the rows where the lexicon chose the label. It is worked out only if asked for."""
        if self._phrases is None:
            # The biases alone can choose a label, so a row may have no phrase.
            shown = self.readings.phrases.counts * (self.steps == LEXICON) > 0
            rows = (shown > self.climbing).nonzero()[0]
            most = MAX_PHRASES_IF_SURE if self.rung == LEXICON_RUNG else MAX_PHRASES
            self._phrases = PhraseEvidence.of(self.lexicon, self.readings, rows, most)
        return self._phrases

    @property
    def order(self) -> Scores:
        """What sorts a text's labels, so that its most probable is the first."""
        if self.judges_final or self.labels.ndim == 1:
            return self.final
        return np.asarray(self.probabilities + self.labels)

    def ranking(self, most: int = 0) -> tuple[Indexes, Scores]:
        """Each row's `most` best labels, or all, the best first; and their probabilities."""
        labels = highest(self.order, most)
        return labels, self.final[np.arange(len(labels))[:, None], labels]

    @property
    def needs_review(self) -> Flags:
        return np.asarray(self.reasons != NO_REVIEW)

    @property
    def accepted(self) -> Flags:
        """The answers that the promise is about."""
        return np.asarray(~self.doubtful & (self.steps != ALWAYS_RULE) & (self.steps != CORRECTION))

    @property
    def may_branch(self) -> Flags:
        """The rows that only their confidence holds back. A passage speaks for no whole text."""
        rows: Flags = self.reasons == DOUBTFUL
        rows[[*self.rules, *self.readings.passages]] = False
        return rows

    @property
    def given_branches(self) -> dict[int, str]:
        """For the rows that need review and have a branch. A correction may have settled one."""
        return found.named(found.given & self.needs_review) if (found := self.branches) else {}

    @property
    def least_score(self) -> Floats:
        """The highest threshold that a text passes: every view of it must."""
        scores, second = self.gate_score.copy(), self.readings.unmarked
        scores[second - 1] = np.minimum(scores[second - 1], scores[second])
        return scores


class Verdicts(NamedTuple):
    """What became of each text, at whichever rung it left. `Decisions` describes the columns."""

    labels: Choices
    final: Scores
    order: Scores
    judged: Scores
    """The distribution whose answer `gate_score` is about, before any rule."""
    gate_score: Floats
    reliability: Floats
    rungs: Indexes
    steps: Indexes
    doubtful: Flags
    accepted: Flags
    needs_review: Flags
    rule_ids: dict[int, str]
    branches: dict[int, str]
    """Of the texts that need review and have one."""

    @classmethod
    def of(cls, parts: Sequence[tuple[Decisions, Indexes]]) -> "Verdicts":
        """From the rows that left at each rung. Raises the first text's error, if any has one."""
        errors: dict[int, GlyphgateError] = {}
        rule_ids: dict[int, str] = {}
        branches: dict[int, str] = {}
        for own, rows in parts:
            owners = own.readings.owners.tolist()
            errors |= {owners[row]: error for row, error in own.readings.errors.items()}
            rule_ids |= {owners[row]: own.rules[row][0] for row in own.rules.keys() & rows.tolist()}
            given = own.given_branches
            branches |= {owners[row]: given[row] for row in given.keys() & rows.tolist()}
        if errors:
            raise errors[min(errors)]
        places = np.concatenate([own.readings.owners[rows] for own, rows in parts]).argsort()

        def column(of: Callable[[Decisions], NDArray[Any]]) -> NDArray[Any]:
            return np.concatenate([of(own)[rows] for own, rows in parts])[places]

        return cls(
            labels=column(lambda own: own.labels),
            final=column(lambda own: own.final),
            order=column(lambda own: own.order),
            judged=column(lambda own: own.final if own.judges_final else own.probabilities),
            gate_score=column(lambda own: own.gate_score),
            reliability=column(lambda own: own.reliability),
            rungs=column(lambda own: np.full(len(own.steps), own.rung)),
            steps=column(lambda own: own.steps),
            doubtful=column(lambda own: own.doubtful),
            accepted=column(lambda own: own.accepted),
            needs_review=column(lambda own: own.needs_review),
            rule_ids=rule_ids,
            branches=branches,
        )
