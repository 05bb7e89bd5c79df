"""The cheap rungs of a fit: the lexicon and our own encoder."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch

from glyphgate.bundle.loading import LEXICON_FILE
from glyphgate.bundle.task import Scores
from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import LATEST, Normalization, TextBatch
from glyphgate_export.calibration.lexicon import write_lexicon
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.fitting.budget import Budget, tokens
from glyphgate_export.fitting.cross_validation import no_better_than_teacher, truth_of
from glyphgate_export.fitting.job import Job
from glyphgate_export.fitting.teacher import READING_INT8, Teacher
from glyphgate_export.pretrained.characters import CharacterVectors
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.data.dataset import Dataset
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.start import primed_model
from glyphgate_export.training.teaching import taught_by
from glyphgate_export.training.trainer import trainer_for

LEXICON_WORK = 1.5e6
"""Like the encoder's below, operations for each token at the speed of a plain matrix product."""
_ENCODER_STEP, _STEP_FOR_A_WEIGHT = 4e6, 8
# One block needs no keys or values for each token, so it is by far the quickest to train and serve.
_FRESH = TrainingOptions(preset="tiny", encoder={"blocks": 1}, batch_size=64, learning_rate=3e-3)
_ENCODER_TOKENS, _FEWEST_EPOCHS, _USUAL_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 6e6, 3, 8, 30, 100
_GOING_ON = 0.2  # the share of those epochs that a trained encoder gets
_ENCODER_FOLDS = 3


@dataclass
class Student:
    encoder: Checkpoint | None
    lexicon: Path
    learnt: Set[str]
    """Fingerprints of the texts that either learnt from."""
    out_of_fold: Opinions | None = None
    is_distilled: bool = False
    """Both learnt from a teacher's answers alone, and from no labelled row."""


def encoder_seconds(job: Job, in_full: bool) -> float:
    """For all of its training, or else for the least that is worth having."""
    epochs = _MOST_EPOCHS if in_full else _FEWEST_EPOCHS
    work = min(epochs * tokens(row.text for row in job.corpus.train), _ENCODER_TOKENS)
    return job.budget.seconds(_ENCODER_STEP * work)


def teach(job: Job, teacher: Teacher, texts: Sequence[str]) -> Corpus:
    """The corpus with as many of the texts as there is time to label, and then to learn from."""
    budget, count, labelling = job.budget, 0, 0.0
    rows = 0 if job.validation else tokens(row.text for row in job.corpus.train)
    for taught in accumulate(tokens([text]) for text in texts):
        seconds = budget.seconds(LEXICON_WORK * taught, READING_INT8 * teacher.operations * taught)
        learnt = min(_USUAL_EPOCHS * (rows + taught), _ENCODER_TOKENS)
        learnt = max(learnt, _FEWEST_EPOCHS * (rows + taught))
        if seconds + budget.seconds(_ENCODER_STEP * learnt) > budget.left:
            break
        count, labelling = count + 1, seconds
    if job.validation and count < len(job.corpus.train):
        count = 0  # they would teach less than the rows do
    if unused := len(texts) - count:
        job.leave_out(f"{unused:,} of the {len(texts):,} unlabelled texts")
    if not count:
        return job.corpus
    budget.spent += labelling
    return taught_by(teacher.bundle(job), job.corpus, texts[:count], job.work, job.display)


def lexicon_alone(job: Job, known: CharacterVectors | None) -> Student:
    """With the characters' vectors only where they help. With very many labels they seldom do."""
    corpus, path = job.corpus, job.work / LEXICON_FILE
    job.display.say("Learning the lexicon")
    task, truth = corpus.task, truth_of(corpus.dev, corpus.task)

    def accuracy(opinions: Opinions) -> float:
        assert opinions.lexicon is not None
        return float(task.right(task.choose(task.activate(opinions.lexicon)), truth).mean())

    plain = job.plain_lexicon
    primed = job.lexicon_opinions(known) if known else plain
    helps = accuracy(primed) >= accuracy(plain)
    write_lexicon(corpus.train, task, path, LATEST, known if helps else None)
    out_of_fold = (primed if helps else plain) if job.validation else None
    return Student(None, path, corpus.fingerprints, out_of_fold)


def cross_validated(job: Job, known: CharacterVectors | None) -> Student:
    """An encoder of all rows, and one for each fold to score them."""
    assert job.validation
    student, dev = lexicon_alone(job, known), job.corpus.dev
    options = _schedule(job, job.corpus, None, runs=_ENCODER_FOLDS)
    scores = np.zeros((len(dev), len(job.corpus.labels)))
    for number, (corpus, scored) in enumerate(job.validation.folds(_ENCODER_FOLDS), 1):
        job.display.say(f"Fold {number} of {_ENCODER_FOLDS}, to score the rows that it leaves out")
        encoder = _train(job, corpus, options, known, name=f"encoder-fold-{number}")
        scores[scored] = _probabilities(encoder, [dev[at] for at in scored])
    assert student.out_of_fold
    encoder = _train(job, replace(job.corpus, dev=()), options, known)
    return replace(student, encoder=encoder, out_of_fold=replace(student.out_of_fold, model=scores))


def distilled(job: Job, taught: Corpus, known: CharacterVectors | None) -> Student:
    """Neither rung sees a labelled row, so one of each can score them all."""
    assert taught.soft is not None
    count, path = len(taught.train), job.work / LEXICON_FILE
    corpus = replace(taught, dev=(), left_out=frozenset(range(count)), soft=taught.soft[count:])
    encoder = _train(job, corpus, _schedule(job, corpus, None), known)
    job.display.say("Learning the lexicon")
    write_lexicon(corpus.learnt, corpus.task, path, LATEST, known)
    return Student(encoder, path, taught.fingerprints, is_distilled=True)


def scored_beside(student: Student, teacher: Scores, corpus: Corpus) -> Student:
    """Gives a distilled student its opinions. `teacher` has the left-out ones of the dev rows."""
    assert student.encoder
    task, truth = corpus.task, truth_of(corpus.dev, corpus.task)
    lexicon = task.activate(lexicon_scores(student.lexicon, corpus, LATEST))
    model = _probabilities(student.encoder, corpus.dev)
    lexicon, model = (no_better_than_teacher(own, teacher, truth, task) for own in (lexicon, model))
    return replace(student, out_of_fold=Opinions(lexicon=task.logits(lexicon), model=model))


def held_out(
    job: Job, corpus: Corpus, known: CharacterVectors | None, start: Checkpoint | None
) -> Student:
    """`corpus` may have a teacher's texts too, and `start` is a trained encoder to go on from."""
    encoder = _train(job, corpus, _schedule(job, corpus, start), known, start)
    path = job.work / "encoder" / LEXICON_FILE
    if known and not (corpus.taught or start):
        path = lexicon_alone(job, known).lexicon
    return Student(encoder, path, corpus.fingerprints)


def lexicon_scores(path: Path, corpus: Corpus, normalization: Normalization) -> Scores:
    texts = TextBatch([row.text for row in corpus.dev], normalization)
    return Lexicon.load(path, corpus.task, normalization).find(texts.points).scores


def _schedule(job: Job, corpus: Corpus, start: Checkpoint | None, runs: int = 1) -> TrainingOptions:
    """`runs` is how many times the work of one run there must be time for."""
    size, options = tokens(row.text for row in corpus.learnt), _FRESH
    per_epoch = math.ceil(len(corpus.learnt) / options.batch_size)
    epochs = min(max(round(_ENCODER_TOKENS / size), _FEWEST_EPOCHS), _MOST_EPOCHS)
    if start:
        epochs = max(round(_GOING_ON * epochs), math.ceil(_FEWEST_STEPS / per_epoch))
        options = TrainingOptions(batch_size=options.batch_size)
    step = runs * _seconds(job.budget, size, start) / per_epoch
    steps = max(int(job.budget.left / step), _FEWEST_STEPS)
    if steps >= epochs * per_epoch:
        return options.suggest(epochs=epochs)
    job.leave_out(f"{epochs - steps / per_epoch:.1f} of the encoder's {epochs} epochs")
    return options.suggest(steps=steps)


def _seconds(budget: Budget, size: int, start: Checkpoint | None) -> float:
    weights = sum(one.numel() for one in start.encoder.blocks.parameters()) if start else 0
    return budget.seconds(max(_ENCODER_STEP, _STEP_FOR_A_WEIGHT * weights) * size)


def _train(
    job: Job,
    corpus: Corpus,
    options: TrainingOptions,
    known: CharacterVectors | None,
    start: Checkpoint | None = None,
    name: str = "encoder",
) -> Checkpoint:
    if known and not start:
        start = primed_model(corpus, options, known)
    trainer = trainer_for(corpus, RunFolder(job.work / name), options, job.display, start)
    return Checkpoint.load(job.finish(trainer))


@torch.no_grad()
def _probabilities(model: Checkpoint, rows: Sequence[Example]) -> Scores:
    """Of the rows' first windows."""
    data = Dataset(rows, model.vocabulary, model.task, model.encoder.config.max_length)
    found = [model.encoder.eval()(part.ids, part.lengths).logits[-1] for part in data.by_length()]
    places = np.argsort(data.lengths, kind="stable").argsort()
    return model.task.activate(torch.cat(found).double().numpy()[places])
