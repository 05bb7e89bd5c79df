"""Weighted phrases: a second opinion that errs in other places than the model."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Task
from glyphgate.gate.lexicon.lexicon_file import Entry, read_entries
from glyphgate.gate.lexicon.trie import GOLDEN, Trie
from glyphgate.gate.parameters import LexiconDigest
from glyphgate.text.normalize import Normalization
from glyphgate.text.ragged import Indexes, Ragged, starts_of

POINTS = 100
"""The weight that moves a label's log-odds by one, in a text that holds no other phrase."""
# A match is one integer, so that one sort orders them by text, by phrase and by offset.
_OFFSET_BITS, _PHRASE_BITS = 17, 24
_ROW_SHIFT = _OFFSET_BITS + _PHRASE_BITS
_OFFSET_MASK, _PHRASE_MASK = (1 << _OFFSET_BITS) - 1, (1 << _PHRASE_BITS) - 1
_SKETCH_BITS = 6


def prior_log_odds(task: Task) -> float:
    """A label's score before any phrase. With several labels it is low, as weights only add."""
    return -5.0 if task.multi_label else 0.0


@dataclass(slots=True)
class Phrases:
    """What a lexicon found in a batch. A phrase that a text repeats counts once."""

    matches: Ragged
    """For each text, the weightiest first."""
    counts: Indexes
    units: NDArray[np.float64]
    """For each text, what one point of weight adds to a score."""
    scores: NDArray[np.float64]
    """For each text and label, a logit."""
    familiarity: NDArray[np.float64]
    """The share of a text's character pairs that begin a phrase; 1 for a single character."""

    def first(self, rows: Indexes, most: int) -> tuple[Indexes, Indexes, Indexes]:
        """The row, phrase and offset of these texts' first matches."""
        counts = np.minimum(self.counts[rows], most)
        keys = Ragged.cut(self.matches.values, self.matches.starts[rows], counts).values
        return keys >> _ROW_SHIFT, keys >> _OFFSET_BITS & _PHRASE_MASK, keys & _OFFSET_MASK


class Lexicon:
    def __init__(self, entries: Iterable[Entry], task: Task) -> None:
        by_phrase: dict[str, dict[int, int]] = {}
        for phrase, label, weight in entries:
            own = by_phrase.setdefault(phrase, {})
            own[label] = own.get(label, 0) + weight
        # Phrases are numbered from 1, the weightiest first, because 0 means no match.
        ranked = sorted(by_phrase.items(), key=_rank, reverse=True)
        phrases, rows = [phrase for phrase, _ in ranked], [{0: 0}, *(own for _, own in ranked)]
        # Sparse, as a phrase speaks for few of 500 labels.
        self._starts = starts_of(list(map(len, rows)))
        self._counts = np.diff(self._starts)
        self._labels = np.array([label for own in rows for label in own], np.intp)
        self._weights = np.array([weight for own in rows for weight in own.values()], np.float64)
        self.favoured = np.array([max(sorted(own), key=own.__getitem__) for own in rows])
        self.highest = np.maximum.reduceat(self._weights, self._starts[:-1])
        self.lengths = np.array([0, *map(len, phrases)])
        self._trie, self._label_count = Trie(phrases), len(task.labels)
        self._prior = prior_log_odds(task)
        hashes = np.array([0, *(zlib.crc32(phrase.encode()) for phrase in phrases)], np.int64)
        self.digest = _digest(
            hashes.repeat(self._counts), self._labels, self._weights, len(phrases)
        )

    @classmethod
    def load(cls, path: Path, task: Task, normalization: Normalization) -> "Lexicon":
        return cls(read_entries(path, task.labels, normalization), task)

    def __len__(self) -> int:
        return len(self.lengths) - 1

    def find(self, texts: Ragged) -> Phrases:
        """`texts` are normalized code points."""
        places, nodes, known = self._trie.walk(texts)
        row_keys = np.arange(len(texts) + 1) << _ROW_SHIFT
        keys = (row_keys - texts.starts)[:-1].repeat(texts.lengths).take(places)
        keys += places + (nodes << _OFFSET_BITS)
        keys = keys.compress(nodes <= len(self))
        keys.sort()
        pairs, is_first = keys >> _OFFSET_BITS, np.ones(len(keys), np.bool_)
        np.not_equal(pairs[1:], pairs[:-1], out=is_first[1:])
        keys = keys.compress(is_first)
        matches = Ragged(keys, keys.searchsorted(row_keys))
        counts = matches.lengths
        # Overlapping phrases carry the same information, so many count for less than their sum.
        units = 1 / (POINTS * np.sqrt(np.maximum(counts, 1)))
        scores = self._totals(keys, len(texts)) * units[:, None] + self._prior
        bounds, gaps = known.searchsorted(texts.starts), texts.lengths - 1
        familiarity = np.where(gaps > 0, (bounds[1:] - bounds[:-1]) / np.maximum(gaps, 1), 1.0)
        return Phrases(matches, counts, units, scores, familiarity)

    def _totals(self, keys: NDArray[np.int64], texts: int) -> NDArray[np.float64]:
        rows, entries = keys >> _ROW_SHIFT, keys >> _OFFSET_BITS & _PHRASE_MASK
        if len(self._weights) > len(self._counts):  # some phrase has several labels
            counts = self._counts.take(entries)
            shifts = self._starts.take(entries) - starts_of(counts)[:-1]
            rows = rows.repeat(counts)
            entries = np.arange(len(rows)) + shifts.repeat(counts)
        cells = rows * self._label_count + self._labels.take(entries)
        totals = np.bincount(cells, self._weights.take(entries), texts * self._label_count)
        return totals.reshape(texts, self._label_count).astype(np.float64, copy=False)


def _rank(phrase: tuple[str, dict[int, int]]) -> tuple[object, ...]:
    text, own = phrase
    return max(own.values()), sorted((item for item in own.items() if item[1]), reverse=True), text


def _digest(
    hashes: NDArray[np.int64], labels: Indexes, weights: NDArray[np.float64], phrases: int
) -> LexiconDigest:
    """A count sketch: each weight goes to one of a few sums, with a sign, as its hash says."""
    mixed = (hashes + (labels.astype(np.int64) << 32)).view(np.uint64) * GOLDEN
    mixed = (mixed ^ mixed >> np.uint64(29)) * GOLDEN
    bits = (mixed >> np.uint64(63 - _SKETCH_BITS)).astype(np.intp)
    sums = np.bincount(bits >> 1, np.where(bits & 1, weights, -weights), 1 << _SKETCH_BITS)
    return LexiconDigest(phrases=phrases, sketch=" ".join(f"{total:.0f}" for total in sums))
