"""The spans of a text, as it was sent, that rules and the lexicon's phrases matched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.editable import MAX_PHRASE
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import Match
from glyphgate.prediction import Evidence
from glyphgate.text.ragged import Indexes

MAX_RULE_SPANS = 32
MAX_PHRASES = 8
MAX_PHRASES_IF_SURE = 3
"""For the texts that leave at the lexicon, which are most, and which seldom have a reader."""
_NONE, _NO_WEIGHTS = np.zeros(0, np.intp), np.zeros(0)


@dataclass(slots=True)
class PhraseEvidence:
    """Columns, with an entry for each phrase. A text's own lie together, the weightiest first."""

    rows: dict[int, slice]
    owners: Indexes
    starts: Indexes
    ends: Indexes
    quote_ends: Indexes
    """Invisible characters can stretch a phrase, so its quote may end sooner."""
    labels: Indexes
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, lexicon: Lexicon, readings: Readings, rows: Indexes, most: int) -> "PhraseEvidence":
        """`rows` must have phrases."""
        if not len(rows):
            return cls({}, _NONE, _NONE, _NONE, _NONE, _NONE, _NO_WEIGHTS)
        found = readings.phrases
        counts, phrases, offsets = lexicon.evidence(found, rows, most)
        owners = rows.repeat(counts)
        places = readings.phrase_starts.take(owners) + offsets
        stops = places + lexicon.lengths.take(phrases)
        starts, ends = readings.texts.sent_spans(owners, places, stops)
        bounds = [0, *accumulate(counts.tolist())]
        own = dict(zip(rows.tolist(), map(slice, bounds, bounds[1:]), strict=True))
        quote_ends = np.minimum(ends, starts + MAX_PHRASE)
        weights = lexicon.highest.take(phrases) / found.norms.take(owners)
        return cls(own, owners, starts, ends, quote_ends, lexicon.favoured.take(phrases), weights)

    def quotes(self, row: int, text: str) -> list[str]:
        own = self.rows[row]
        spans = zip(self.starts[own].tolist(), self.quote_ends[own].tolist(), strict=True)
        return [text[start:end] for start, end in spans]

    def of_row(self, row: int, text: str, labels: Sequence[str]) -> list[Evidence]:
        if not (own := self.rows.get(row)):
            return []
        names = [labels[label] for label in self.labels[own].tolist()]
        starts, ends, weights = (
            one[own].tolist() for one in (self.starts, self.ends, self.weights)
        )
        return list(map(Evidence, starts, ends, self.quotes(row, text), names, weights))


def rule_evidence(text: str, matches: Iterable[Match]) -> list[Evidence]:
    spans = ((match.rule, *span) for match in matches for span in match.spans())
    return [
        Evidence(start, end, text[start : min(end, start + MAX_PHRASE)], rule.label, 0.0, rule.id)
        for rule, start, end in islice(spans, MAX_RULE_SPANS)
    ]
