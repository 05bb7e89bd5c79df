"""Learns the lexicon: linear SVMs on the TF-IDF of character n-grams, pruned and fitted again."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from glyphgate.bundle.task import Task
from glyphgate.files import Example
from glyphgate.files.output import replacing
from glyphgate.gate.lexicon.lexicon import prior_log_odds
from glyphgate.gate.lexicon.lexicon_file import POINTS, Entry, format_entries
from glyphgate.text.normalize import Normalization
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.phrases import Floats, PhraseCounts
from glyphgate_export.pretrained.characters import CharacterVectors

# Each label has so many weights, within these limits for all of them together.
WEIGHTS_PER_LABEL, FEWEST_WEIGHTS, MOST_WEIGHTS = 6_000, 70_000, 400_000
LOG_ODDS = 4.0
"""About what an SVM's margin of one is worth."""
_INVERSE_PENALTY_WITH_VECTORS = 0.3
_MOST_ROWS_WITH_VECTORS = 10_000  # more rows show nearly every character themselves
_TELLING_CHARACTER = 0.9
"""A character is evidence on its own if it outweighs this share of the words."""


def write_lexicon(
    examples: Sequence[Example],
    task: Task,
    path: Path,
    normalization: Normalization,
    known: CharacterVectors | None = None,
) -> int:
    """Writes the file whole or not at all, and returns its number of phrases."""
    entries = learn_entries(examples, task, normalization, known)
    # The byte order mark is what tells Excel that the file is UTF-8.
    with replacing(path, "utf-8-sig") as stream:
        stream.write(format_entries(entries, task.labels, normalization))
    return len({entry.phrase for entry in entries} - {""})


def learn_entries(
    examples: Sequence[Example],
    task: Task,
    normalization: Normalization,
    known: CharacterVectors | None = None,
) -> list[Entry]:
    """The biases, and then each phrase's rows together, the weightiest first.

    With `known`, a character also gets weight for being like those that the rows have.
    """
    labelled = sorted((normalization.apply(example.text), example.labels) for example in examples)
    rows = dict(labelled)  # a text that is repeated counts once
    known = known if len(rows) <= _MOST_ROWS_WITH_VECTORS else None
    if len(set(rows.values())) < 2:
        return []
    if not (phrases := PhraseCounts(list(rows), known.characters if known else "")).counts.nnz:
        return []
    members = task.members(task.truth(list(rows.values()), lambda row: "the lexicon's rows"))
    saliences = phrases.saliences(members)
    # In the file, the phrases of a usual text have a salience of about `POINTS`.
    scale = np.sqrt(np.average(saliences**2, weights=phrases.texts))
    saliences = np.maximum(np.rint(saliences / scale * POINTS), 1)
    is_pair = len(task.labels) == 2 and not task.multi_label
    sides = members.T[1:] if is_pair else members.T
    vectors = _by_phrase(phrases, saliences, known)
    chosen = _prune(phrases, saliences, sides, vectors)
    columns = np.unique(np.concatenate(chosen))
    features = phrases.features(columns, saliences).tocsc()
    biases, cells = [], []
    for label, (holds, own) in enumerate(zip(sides, chosen, strict=True), int(is_pair)):
        margins, bias = _svm(features[:, columns.searchsorted(own)], holds, vectors[own])
        weights, labels = np.rint(margins * saliences[own] * LOG_ODDS), np.full(len(own), label)
        if is_pair:  # only the difference counts, so a phrase speaks for one label
            weights, labels = np.abs(weights), (weights > 0).astype(int)
        cells.append(np.stack([own, labels, weights]).astype(int))
        biases.append(Entry("", label, round((bias * LOG_ODDS - prior_log_odds(task)) * POINTS)))
    topics = np.rint(phrases.topics(members, columns) * POINTS).clip(-999_999, 999_999)
    return biases + _entries(phrases, np.concatenate(cells, axis=1), saliences, topics)


def _by_phrase(
    phrases: PhraseCounts, saliences: Floats, known: CharacterVectors | None
) -> sparse.csr_matrix:
    """A row for each phrase, which is empty unless the phrase is a known character."""
    if not known:
        return sparse.csr_matrix((len(saliences), 0))
    columns, count = phrases.columns_of(known.characters), len(known.characters)
    # A character that the rows lack has little salience, though its vector says as much as any.
    weights = np.sqrt(POINTS / saliences[columns])
    placing = sparse.csr_matrix((weights, (columns, np.arange(count))), (len(saliences), count))
    return placing @ sparse.csr_matrix(known.vectors)


def _prune(
    phrases: PhraseCounts, saliences: Floats, sides: NDArray[np.bool_], vectors: sparse.csr_matrix
) -> list[Indexes]:
    """For each label, the phrases that keep a weight for it."""
    everything = np.arange(len(saliences))
    most = int(np.clip(WEIGHTS_PER_LABEL * len(sides), FEWEST_WEIGHTS, MOST_WEIGHTS)) // len(sides)
    features = phrases.features(everything, saliences)
    # A common phrase matters to more texts, but a weight for each label makes it slow to serve.
    reach = saliences * np.maximum(phrases.texts, 1) ** (1 / len(sides))
    worths = (np.abs(_svm(features, holds, vectors)[0]) * reach for holds in sides)
    return [np.sort(np.argsort(-worth, kind="stable")[:most]) for worth in worths]


def _svm(
    features: sparse.spmatrix, holds: NDArray[np.bool_], vectors: sparse.csr_matrix
) -> tuple[Floats, float]:
    """The weights and the bias that tell these rows from the rest.

    It also reads the sum of the phrases' vectors. That is linear too, so it folds into the weights.
    """
    if holds.all() or not holds.any():
        return np.zeros(features.shape[1]), 2.0 if holds.all() else -2.0
    count, inverse_penalty = features.shape[1], 1.0
    if vectors.shape[1]:
        features = sparse.hstack([features, features @ vectors], "csr")
        inverse_penalty = _INVERSE_PENALTY_WITH_VECTORS
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a nearly converged fit serves as well
        svm = LinearSVC(C=inverse_penalty, tol=0.05, dual=True, random_state=0).fit(features, holds)
    return svm.coef_[0, :count] + vectors @ svm.coef_[0, count:], float(svm.intercept_[0])


def _entries(
    phrases: PhraseCounts, cells: Indexes, saliences: Floats, topics: Floats
) -> list[Entry]:
    """`cells` has a column for each weight, with its phrase, its label and itself."""
    highest = np.full(len(saliences), -np.inf)
    np.maximum.at(highest, cells[0], cells[2])
    is_word = phrases.is_word & (highest > 0)
    telling = np.quantile(highest[is_word], _TELLING_CHARACTER) if is_word.any() else 0
    is_whole = is_word & ((phrases.lengths > 1) | (highest >= telling))
    entries: list[Entry] = []
    order, last, phrase = np.lexsort([-cells[2], cells[0], -highest[cells[0]]]), -1, ""
    for column, label, weight in cells.T[order].tolist():
        if column != last:
            last, phrase = column, phrases.phrase(column)
            described = int(saliences[column]), int(topics[column]), not is_whole[column]
            entries.append(Entry(phrase, label, weight, *described))
        elif weight:
            entries.append(Entry(phrase, label, weight))
    return entries
