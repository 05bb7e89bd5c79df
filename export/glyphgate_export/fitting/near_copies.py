"""Finds rows so alike that a model which learnt one has as good as seen the other."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from glyphgate.text.normalize import LATEST
from glyphgate.text.ragged import Indexes

# Cosines of TF-IDF. The first joins a short request and the same one with a character changed.
_ALIKE, _NEARLY_THE_SAME = 0.65, 0.9
_ROWS_AT_ONCE = 500
_NOT_WORDS, _DIGITS = re.compile(r"[\W_]+"), re.compile(r"\d+")


def near_copies(texts: Sequence[str], members: NDArray[np.bool_]) -> Indexes:
    """A group's number for each text. `members` has a flag for each text and label.

    A copy under another label cannot flatter a row's score, so it stays apart. So do the rows of
    a pattern that makes up much of a label: new texts will have such neighbours too.
    """
    members = np.column_stack([members, ~members.any(axis=1)])
    rows, others, cosines = _alike(texts)
    shares_label = (members[rows] & members[others]).any(axis=1)
    label_rows = (members * members.sum(axis=0)).max(axis=1)
    largest = np.maximum(label_rows // 10, np.minimum(label_rows // 4, 8))
    groups, is_open = np.arange(len(texts)), np.ones(len(texts), np.bool_)
    for level, least in enumerate((_ALIKE, _NEARLY_THE_SAME), 1):
        pairs = shares_label & (cosines >= least)
        links = sparse.coo_matrix((cosines[pairs], (rows[pairs], others[pairs])), (len(texts),) * 2)
        found = connected_components(links, directed=False)[1]
        is_small = is_open & (np.bincount(found)[found] <= largest)
        groups[is_small] = level * len(texts) + found[is_small]
        is_open &= ~is_small
    return np.unique(groups, return_inverse=True)[1]


def _alike(texts: Sequence[str]) -> tuple[Indexes, Indexes, NDArray[np.float64]]:
    """The pairs of texts that reach `_ALIKE`, and their cosines."""
    words = [_DIGITS.sub("0", _NOT_WORDS.sub("", LATEST.apply(text))) for text in texts]
    counts = HashingVectorizer(
        analyzer="char", ngram_range=(1, 2), norm=None, alternate_sign=False, dtype=np.float32
    ).transform(words)
    features, parts = TfidfTransformer(sublinear_tf=True).fit_transform(counts), []
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        cosines = (features[start : start + _ROWS_AT_ONCE] @ features.T).toarray()
        rows, others = np.nonzero(cosines >= _ALIKE)
        parts.append((rows + start, others, cosines[rows, others]))
    rows, others, cosines = map(np.concatenate, zip(*parts, strict=True))
    return rows, others, cosines
