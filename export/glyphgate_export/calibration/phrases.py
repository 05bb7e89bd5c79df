"""Counts the phrases of training rows, and works out what the lexicon says of each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize

from glyphgate.gate.lexicon.lexicon import TERM_FREQUENCY
from glyphgate.text.normalize import code_points
from glyphgate.text.ragged import Indexes

LONGEST_PHRASE = 3  # so many code points fit in one integer
_POINT_BITS = 21
_FEWEST_TEXTS = 2
"""What only one text says stays out of the lexicon: it may be private, and is seldom said again."""
_PRIOR_ROWS, _LEAST_INFORMATION = 2, 0.05
_CLUSTERINGS, _CLUSTER_ROWS, _CLUSTER_ROUNDS = (8, 12, 32), 40_000, 8
_STRAY_SHARE, _STRAY_WEIGHT, _SHORT_SHARE = 0.01, 0.3, 0.2
_LEAST_COHESION, _WORD_SHARE = np.log(3), 0.4

Floats = NDArray[np.float64]


class PhraseCounts:
    """The phrases that several of these different, normalized texts hold, and all `characters`."""

    def __init__(self, texts: Sequence[str], characters: str = "") -> None:
        points = code_points("".join(text + "\0" for text in texts)).astype(np.int64)
        rows = np.arange(len(texts)).repeat([len(text) + 1 for text in texts])
        blocks, keys, whole, breaks = [], [], [], _word_breaks(points)
        places = np.flatnonzero(points)
        packed, is_unbroken = points[places], breaks[places]
        for length in range(1, LONGEST_PHRASE + 1):
            given = code_points(characters * (length == 1)).astype(np.int64)
            unique, columns = np.unique(np.append(packed, given), return_inverse=True)
            columns = columns[: len(packed)]
            counts = np.maximum(np.bincount(columns, minlength=len(unique)), 1)
            cells = np.ones(len(places)), (rows[places], columns)
            block = sparse.csr_matrix(cells, (len(texts), len(unique)))
            kept = (block.getnnz(axis=0) >= _FEWEST_TEXTS) | np.isin(unique, given)
            is_word = is_unbroken & breaks[places + length]
            blocks.append(block[:, kept])
            keys.append(unique[kept])
            whole.append((np.bincount(columns, is_word, len(unique)) >= _WORD_SHARE * counts)[kept])
            going = points[places + length] != 0
            places, is_unbroken = places[going], (is_unbroken & ~breaks[places + length])[going]
            packed = packed[going] << _POINT_BITS | points[places + length]
        self.counts = sparse.hstack(blocks, "csr")
        """A row for each text, and a column for each phrase."""
        self.lengths = np.arange(1, LONGEST_PHRASE + 1).repeat(list(map(len, keys)))
        self._characters = np.array(list(map(len, texts)))
        self.texts = self.counts.getnnz(axis=0)
        """How many texts hold each phrase."""
        self.is_word = np.concatenate(whole)
        """Whether it often stands between two breaks, with none inside."""
        self._keys = np.concatenate(keys)

    def phrase(self, column: int) -> str:
        key, shifts = int(self._keys[column]), reversed(range(int(self.lengths[column])))
        return "".join(chr(key >> _POINT_BITS * shift & (1 << _POINT_BITS) - 1) for shift in shifts)

    def columns_of(self, characters: str) -> Indexes:
        """Of those that it was given."""
        return np.asarray(self._keys[self.lengths == 1].searchsorted(code_points(characters)))

    def features(self, columns: Indexes, weights: Floats) -> sparse.csr_matrix:
        """TF-IDF as the lexicon works it out, with `weights` in the place of IDF."""
        found = self.counts[:, columns]
        found.data = TERM_FREQUENCY.take(found.data.astype(int), mode="clip")
        return normalize(found @ sparse.diags(weights[columns]))

    def saliences(self, members: NDArray[np.bool_]) -> Floats:
        """The geometric mean of a phrase's IDF and of how much it tells about the label."""
        sizes = np.ones(len(members))
        shares = _shares(members, sizes)
        entropy = max(float(-shares @ np.log(shares)), _LEAST_INFORMATION)
        information = self._information(members, sizes) / entropy
        return np.asarray(np.sqrt((information + _LEAST_INFORMATION) * self._idf))

    def topics(self, members: NDArray[np.bool_], kept: Indexes) -> Floats:
        """How much each kept phrase shows that a text is about what these texts are about.

        They average about 1 for each character of these texts. The few that stray furthest from
        the subject stand in for off-topic text, so a phrase that they favour counts against a text.
        """
        is_kept = np.isin(np.arange(len(self.texts)), kept)
        gathering = self._gathering(members)
        # A short text may lack the subject's phrases by chance.
        rows = np.flatnonzero(self._characters >= np.quantile(self._characters, _SHORT_SHARE))
        density = (self.counts @ gathering)[rows] / np.maximum(self._characters[rows] - 1, 1)
        strays = rows[
            np.argsort(density, kind="stable")[: int(_STRAY_SHARE * len(self._characters))]
        ]
        seen = self.counts[strays].getnnz(axis=0)
        expected = self.texts * (seen.sum() / self.texts.sum())
        avoided = np.log((expected + 1) / (seen + 1))
        return self._unit((self._unit(gathering * is_kept) + _STRAY_WEIGHT * avoided) * is_kept)

    def _unit(self, weights: Floats) -> Floats:
        return np.asarray(
            weights / max((self.counts @ weights).sum() / self._characters.sum(), 1e-9)
        )

    def _gathering(self, members: NDArray[np.bool_]) -> Floats:
        """How much each phrase keeps to some of the texts.

        Everyday phrases are spread evenly over the texts, and would be as common in any others.
        A phrase of the subject gathers in some kinds of text, or under some labels. The kinds are
        found by clustering, several times over, since one clustering is much a matter of chance.
        """
        random = np.random.default_rng(0)
        columns = np.flatnonzero((self.lengths < LONGEST_PHRASE) & (self.texts > 2 * _FEWEST_TEXTS))
        # By their number alone, a group of long texts would seem to gather every everyday word.
        sizes = self.counts.getnnz(axis=1) + 1.0
        gathering = self._information(members, sizes)
        if len(columns):
            features = self.features(columns, self._idf - 1)
            for count in _CLUSTERINGS:
                clusters = _cluster(features, count, random)
                gathering += self._information(clusters, sizes) / len(_CLUSTERINGS)
        return np.asarray(gathering * np.log(np.maximum(self.texts, 1)) * (self.lengths > 1))

    @property
    def _idf(self) -> Floats:
        return np.asarray(np.log((1 + self.counts.shape[0]) / (1 + self.texts)) + 1)

    def _information(self, members: NDArray[np.bool_], sizes: Floats) -> Floats:
        """How far each phrase's spread over these groups of texts is from that of all texts, as a
        Kullback-Leibler divergence. A few imagined texts keep a rare phrase near zero."""
        members = members[:, members.any(axis=0)]
        shares = _shares(members, sizes)
        counts = ((self.counts > 0).T @ sparse.csr_matrix(members, dtype=float)).tocsr()
        totals = np.asarray(counts.sum(axis=1)).ravel() + _PRIOR_ROWS
        # With hundreds of labels the table is too large to hold, but its empty cells sum up simply.
        imagined = _PRIOR_ROWS * shares[counts.indices]
        own = counts.data + imagined
        counts.data = own * np.log(own / imagined)
        sums = np.asarray(counts.sum(axis=1)).ravel()
        return np.asarray(np.maximum(sums / totals + np.log(_PRIOR_ROWS / totals), 0))


def _shares(members: NDArray[np.bool_], sizes: Floats) -> Floats:
    """Of the groups that have a text. Each text counts by its size."""
    totals = sizes @ members[:, members.any(axis=0)]
    return np.asarray(totals / totals.sum())


def _cluster(
    features: sparse.csr_matrix, count: int, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Spherical k-means. By distance, as scikit-learn clusters, short texts fall into one heap."""
    sample = features[random.permutation(features.shape[0])[:_CLUSTER_ROWS]]
    members = np.arange(sample.shape[0])[:, None] % count == np.arange(count)
    members[10 * count :] = False
    for _ in range(_CLUSTER_ROUNDS):
        centres = normalize(sample.T @ members, axis=0)
        members = (sample @ centres).argmax(axis=1)[:, None] == np.arange(count)
    return np.asarray((features @ centres).argmax(axis=1)[:, None] == np.arange(count))


def _word_breaks(points: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each place, whether a word is likely to begin there.

    Two characters cohere by how much more often they are neighbours than chance would make them.
    A word begins where they hardly cohere, or much less than a pair beside them does.
    """
    unique, characters, counts = np.unique(points, return_inverse=True, return_counts=True)
    left, right = np.roll(characters, 1), characters
    _, pairs, seen = np.unique(left * len(unique) + right, return_inverse=True, return_counts=True)
    cohesion = np.log((seen[pairs] - 0.9) * len(points) / counts[left] / counts[right])
    is_letter = np.array([chr(point).isalnum() for point in unique.tolist()])
    is_ascii = is_letter & (unique < 0x80)
    cohesion[~(is_letter[left] & is_letter[right])] = -np.inf
    cohesion[is_ascii[left] & is_ascii[right]] = np.inf
    around = np.maximum(np.roll(cohesion, 1), np.roll(cohesion, -1))
    return np.asarray((cohesion < _LEAST_COHESION) | (cohesion < around - _LEAST_COHESION))
