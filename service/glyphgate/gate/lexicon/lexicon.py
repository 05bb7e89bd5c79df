"""Weighted phrases: a linear model on TF-IDF, which errs in other places than the model does."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Task
from glyphgate.gate.lexicon.lexicon_file import POINTS, Entry, read_entries
from glyphgate.gate.lexicon.trie import GOLDEN, Trie
from glyphgate.gate.parameters import LexiconDigest
from glyphgate.text.normalize import Normalization, code_points
from glyphgate.text.ragged import Indexes, Ragged, starts_of

# A match is one integer, so that one sort orders them by text, by phrase and by offset.
_OFFSET_BITS, _PHRASE_BITS = 17, 24
_ROW_SHIFT = _OFFSET_BITS + _PHRASE_BITS
_OFFSET_MASK, _PHRASE_MASK = (1 << _OFFSET_BITS) - 1, (1 << _PHRASE_BITS) - 1
_ROW_MASK = -1 << _ROW_SHIFT
_SKETCH_BITS = 6
_MOST_REPEATS = 100
TERM_FREQUENCY = np.append(0, 1 + np.log(np.arange(1, _MOST_REPEATS + 1)))
"""What a phrase counts for, by how often a text has it. The last entry holds for more."""


def prior_log_odds(task: Task) -> float:
    """A label's score before any row of the lexicon. Of several labels, few hold for a text."""
    return -5.0 if task.multi_label else 0.0


@dataclass(slots=True)
class Phrases:
    """What a lexicon found in a batch."""

    matches: NDArray[np.int64]
    """For each text, the first place of each phrase: whole words before fragments, and then the
    weightiest first."""
    starts: Indexes
    """Where each text's lie in `matches`."""
    counts: Indexes
    lengths: Indexes
    """Of the texts."""
    norms: NDArray[np.float64]
    """For each text, what its phrases' weights are divided by."""
    scores: NDArray[np.float64]
    """For each text and label, a logit."""
    familiarity: NDArray[np.float64]
    """The sum of the phrases' `topic`, for each pair of neighbouring characters; at least 0."""

    def take(self, rows: Indexes) -> "Phrases":
        return Phrases(
            self.matches,
            self.starts[rows],
            self.counts[rows],
            self.lengths[rows],
            self.norms[rows],
            self.scores[rows],
            self.familiarity[rows],
        )


class Lexicon:
    def __init__(self, entries: Iterable[Entry], task: Task) -> None:
        width, (phrases, ids, numbers) = len(task.labels), _columns(entries)
        labels, weights, saliences = numbers[:3]
        # A cell is one phrase's weight for one label. Each phrase has one at least.
        cells, places = np.unique(ids * width + labels, return_inverse=True)
        (owners, labels), weights = np.divmod(cells, width), np.bincount(places, weights)
        starts = owners.searchsorted(np.arange(len(phrases) + 1))
        best = np.lexsort([-weights, owners]).take(starts[:-1])
        is_described, described = saliences > 0, np.zeros((3, len(phrases)))
        described[0] = POINTS
        described[:, ids[is_described]] = numbers[2:, is_described]
        saliences, topics, fragments = described

        # Phrases are numbered in the order of evidence. The empty one stays 0, which is no match.
        order = np.lexsort([labels[best], weights[best], -fragments, owners[best] == 0])[::-1]
        self._trie = Trie([phrases[at] for at in order[1:].tolist()])
        self.characters = np.unique(code_points("".join(phrases)))
        self._size, self._whole = len(phrases) - 1, int((fragments == 0).sum())
        self.favoured, self.highest = labels[best[order]], weights[best[order]]
        self.lengths, self._saliences = self._trie.lengths, saliences[order]
        biases = np.bincount(labels[: starts[1]], weights[: starts[1]], width)
        self._priors = prior_log_odds(task) + biases / POINTS
        # Sparse, as a phrase speaks for few of 500 labels.
        self._counts = np.diff(starts)[order]
        self._counts[0] = 1
        own = Ragged.cut(np.arange(len(cells)), starts[order], self._counts)
        self._starts, self._labels, self._weights = (
            own.starts,
            labels[own.values],
            weights[own.values],
        )
        if is_described.any():
            self._frequency, self._topics = TERM_FREQUENCY, np.zeros(len(self.lengths))
            self._topics[: len(order)] = topics[order] / POINTS
        else:  # as in format 1: a phrase counts once, and any pair that begins one is on topic
            self._frequency, self._topics = TERM_FREQUENCY[:2], (self.lengths == 2) * 1.0
        hashes = np.array([zlib.crc32(phrase.encode()) for phrase in phrases], np.int64)
        self.digest = _digest(
            np.append(hashes[owners], hashes),
            np.append(labels, np.full(len(phrases), -1)),
            np.append(weights, saliences - POINTS),
            self._size,
        )

    @classmethod
    def load(cls, path: Path, task: Task, normalization: Normalization) -> "Lexicon":
        return cls(read_entries(path, task.labels, normalization), task)

    def __len__(self) -> int:
        return self._size

    def find(self, texts: Ragged) -> Phrases:
        """`texts` are normalized code points."""
        size, lengths = len(texts), texts.lengths
        places, nodes = self._trie.walk(texts)
        row_keys = np.arange(size + 1) << _ROW_SHIFT
        keys = (row_keys - texts.starts)[:-1].repeat(lengths).take(places)
        keys += places + (nodes << _OFFSET_BITS)
        topics = np.bincount(keys >> _ROW_SHIFT, self._topics.take(nodes), size)
        keys = keys.compress(nodes <= self._size)
        keys.sort()
        pairs, is_first = keys >> _OFFSET_BITS, np.ones(len(keys) + 1, np.bool_)
        np.not_equal(pairs[1:], pairs[:-1], out=is_first[1:-1])
        offsets = is_first.nonzero()[0]
        keys = keys.take(offsets[:-1])
        frequencies = self._frequency.take(offsets[1:] - offsets[:-1], mode="clip")
        rows, phrases = keys >> _ROW_SHIFT, keys >> _OFFSET_BITS & _PHRASE_MASK
        squares = np.bincount(rows, np.square(self._saliences.take(phrases) * frequencies), size)
        norms = np.sqrt(np.maximum(squares, 1))
        scores = self._totals(rows, phrases, frequencies, size) / norms[:, None] + self._priors
        bounds = keys.searchsorted(row_keys)
        familiarity = np.maximum(topics, 0) / np.maximum(lengths - 1, 1)
        starts = bounds[:-1]
        return Phrases(keys, starts, bounds[1:] - starts, lengths, norms, scores, familiarity)

    def evidence(
        self, found: Phrases, rows: Indexes, most: int
    ) -> tuple[Indexes, Indexes, Indexes]:
        """For rows that have matches: how many to show of each, and their phrases and offsets.

        Fragments are a last resort.
        """
        starts, keys = found.starts.take(rows), found.matches
        first_fragment = keys.take(starts) & _ROW_MASK | self._whole << _OFFSET_BITS
        whole = keys.searchsorted(first_fragment) - starts
        counts = np.minimum(np.where(whole, whole, found.counts.take(rows)), most)
        keys = Ragged.cut(keys, starts, counts).values
        return counts, keys >> _OFFSET_BITS & _PHRASE_MASK, keys & _OFFSET_MASK

    def _totals(
        self, rows: Indexes, phrases: Indexes, frequencies: NDArray[np.float64], size: int
    ) -> NDArray[np.float64]:
        width = len(self._priors)
        cells, entries = rows * width, phrases
        if len(self._weights) > len(self._counts):  # some phrase has several labels
            counts = self._counts.take(phrases)
            shifts = self._starts.take(phrases) - starts_of(counts)[:-1]
            cells, frequencies = cells.repeat(counts), frequencies.repeat(counts)
            entries = np.arange(len(cells)) + shifts.repeat(counts)
        cells += self._labels.take(entries)
        totals = np.bincount(cells, self._weights.take(entries) * frequencies, size * width)
        return totals.reshape(size, width).astype(np.float64, copy=False)


def _columns(entries: Iterable[Entry]) -> tuple[list[str], Indexes, Indexes]:
    """The phrases in order, the empty one first; each entry's among them; and its other fields."""
    written, numbers = [""], [0] * (len(Entry._fields) - 1)
    for entry in entries:
        written.append(entry[0])
        numbers += entry[1:]
    ids = {phrase: at for at, phrase in enumerate(sorted(set(written)))}
    columns = np.array(numbers, np.intp).reshape(len(written), -1).T
    return list(ids), np.array(list(map(ids.__getitem__, written))), columns


def _digest(
    hashes: NDArray[np.int64], labels: Indexes, weights: NDArray[np.float64], phrases: int
) -> LexiconDigest:
    """A count sketch: each weight goes to one of a few sums, with a sign, as its hash says."""
    mixed = (hashes + (labels.astype(np.int64) << 32)).view(np.uint64) * GOLDEN
    mixed = (mixed ^ mixed >> np.uint64(29)) * GOLDEN
    bits = (mixed >> np.uint64(63 - _SKETCH_BITS)).astype(np.intp)
    sums = np.bincount(bits >> 1, np.where(bits & 1, weights, -weights), 1 << _SKETCH_BITS)
    return LexiconDigest(phrases=phrases, sketch=" ".join(f"{total:.0f}" for total in sums))
