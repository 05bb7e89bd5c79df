"""With few rows nothing is held out: each is scored by models that left out its near copies too."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.files import Example
from glyphgate.files.examples import each_text_once
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import LATEST, TextBatch
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration.lexicon import learn_entries
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.fitting.near_copies import near_copies
from glyphgate_export.pretrained.characters import CharacterVectors
from glyphgate_export.training.data.corpus import Corpus, task_of

LEXICON_FOLDS = 5
_FEWEST_CHECKED = 20


@dataclass(frozen=True)
class CrossValidation:
    corpus: Corpus
    """Its dev rows are among its training rows."""
    groups: Indexes
    """For each training row, the number of its group of near copies."""
    checked: Indexes
    """The places of the dev rows among the training rows. No two are of one group."""

    @classmethod
    def of(
        cls, uniform: Sequence[Example], others: Sequence[Example], warn: Callable[[str], None]
    ) -> "CrossValidation | None":
        """All rows are learnt, and the `uniform` ones carry the promise. None if too few do."""
        if len({LATEST.apply(row.text) for row in uniform}) < _FEWEST_CHECKED:
            return None
        uniform = each_text_once(uniform, warn)
        by_text = {LATEST.apply(row.text): row for row in uniform}
        for row in sorted(others, key=lambda row: row.by_teacher):
            by_text.setdefault(LATEST.apply(row.text), row)
        corpus = Corpus(list(by_text.values()), ())
        groups = groups_of(corpus.train)
        checked = np.sort(np.unique(groups[: len(uniform)], return_index=True)[1])
        return cls(replace(corpus, dev=[uniform[at] for at in checked]), groups, checked)

    def folds(self, count: int) -> Iterator[tuple[Corpus, Indexes]]:
        """A corpus that leaves out whole groups, and the dev rows that are in those."""
        first = np.unique(self.groups, return_index=True)[1].tolist()
        shuffled = np.random.default_rng(0).permutation(len(first)).tolist()
        by_label = sorted(shuffled, key=lambda group: self.corpus.train[first[group]].labels)
        fold_of = (np.argsort(by_label) % count)[self.groups]
        for fold in range(count):
            if len(scored := np.flatnonzero(fold_of[self.checked] == fold)):
                left_out = frozenset(np.flatnonzero(fold_of == fold).tolist())
                yield replace(self.corpus, dev=(), left_out=left_out), scored

    def lexicon_opinions(self, known: CharacterVectors | None) -> Opinions:
        """Each fold has its own phrases and IDF, since those would give a row away too."""
        dev, task = self.corpus.dev, self.corpus.task
        scores, familiarity = np.zeros((len(dev), len(task.labels))), np.zeros(len(dev))
        for corpus, scored in self.folds(LEXICON_FOLDS):
            lexicon = Lexicon(learn_entries(corpus.learnt, task, LATEST, known), task)
            found = lexicon.find(TextBatch([dev[at].text for at in scored], LATEST).points)
            scores[scored], familiarity[scored] = found.scores, found.familiarity
        return Opinions(lexicon=scores, familiarity=familiarity)


def truth_of(rows: Sequence[Example], task: Task) -> Choices:
    return task.truth([row.labels for row in rows], str)


def groups_of(rows: Sequence[Example]) -> Indexes:
    task = task_of(rows)
    return near_copies([row.text for row in rows], task.members(truth_of(rows, task)))


def no_better_than_teacher(student: Scores, teacher: Scores, truth: Choices, task: Task) -> Scores:
    """A student's probabilities for rows that only its teacher learnt from.

    The teacher passes a row's label on through texts like it. So where the teacher errs once the
    row is left out, a student that is right is taken to make that error, and just as surely.
    """
    said, own = task.choose(teacher), student.copy()
    rows = np.flatnonzero(~task.right(said, truth) & task.right(task.choose(student), truth))
    if task.multi_label:
        own[rows] = np.where(said == truth, student, 1 - student)[rows]
    else:
        own[rows, said[rows]] = student[rows, truth[rows]]
        own[rows, truth[rows]] = student[rows, said[rows]]
    return own
