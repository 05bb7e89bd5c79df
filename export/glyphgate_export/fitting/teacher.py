"""The pretrained model of a fit: frozen under a kernel head, or fine-tuned where that is better."""

import hashlib
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from glyphgate.bundle.loading import read_manifest
from glyphgate.errors import BundleError
from glyphgate.files import Example
from glyphgate.files.examples import format_of
from glyphgate.text.normalize import LATEST
from glyphgate_export.exporting.folder import replacing
from glyphgate_export.exporting.model_files import write_manifest, write_model
from glyphgate_export.exporting.source import Source
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.fitting.budget import tokens
from glyphgate_export.fitting.cross_validation import groups_of, truth_of
from glyphgate_export.fitting.job import Job
from glyphgate_export.pretrained.characters import CharacterVectors, character_vectors
from glyphgate_export.pretrained.features import pools_for, read_features
from glyphgate_export.pretrained.kernel_head import MOST_ROWS, Solved, solve_head
from glyphgate_export.pretrained.loading import load_encoder, read_config
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.options import (
    CPU_WINDOW,
    DEFAULT_START,
    FINE_TUNING,
    TUNING_EPOCHS,
    TrainingOptions,
)
from glyphgate_export.training.record import read_record
from glyphgate_export.training.trainer import trainer_for

SMALL_START = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""For where `DEFAULT_START` takes too long. It costs a sixth as much."""
FEATURES_FILE = "features.safetensors"
READING_INT8 = 0.7
"""Like the three below, a model's time for a token as a multiple of its layers' operations."""
_READING, _TUNING, _CHECKING = 1.3, 3.5, 12
_CHECKED_TOKENS, _FEWEST_CHECKED = 2_000, 16
_LOADING_SECONDS, _FEWEST_LAYERS, _COMPARED_ROWS = 20, 2, 1000
# A vocabulary larger than this has words, and gives Chinese text fewer tokens than characters.
_WORD_VOCABULARY, _TOKENS_PER_CHARACTER = 200_000, 0.7


class Start(NamedTuple):
    name: str
    layers: int
    layer_operations: float
    """For one character."""

    @classmethod
    def of(cls, name: str) -> "Start":
        config = read_config(name)
        share = _TOKENS_PER_CHARACTER if config.vocab_size > _WORD_VOCABULARY else 1
        # A layer has the weights of 12 square matrices, and each is multiplied and added.
        return cls(name, config.num_hidden_layers, 2 * 12 * config.hidden_size**2 * share)

    @property
    def operations(self) -> float:
        return self.layers * self.layer_operations


@dataclass
class Teacher:
    source: Source
    operations: float
    """For one character."""
    characters: CharacterVectors | None = None
    solved: Solved | None = None
    """For a frozen model, with `rows` as the rows of its head."""
    rows: Sequence[Example] = ()
    halved: Callable[[], Solved] | None = None
    """Solves the head again on every other row."""
    folder: Path | None = None
    """Where it is a bundle already."""

    def bundle(self, job: Job) -> Path:
        """One without a gate: the outer bundle's is the one that counts."""
        folder = self.folder or job.work / "teacher-bundle"
        with suppress(BundleError):
            if self.folder or read_manifest(folder).training["run"] == self.source.training["run"]:
                return folder
        job.display.say("Exporting the teacher")
        texts = [row.text for row in job.corpus.dev]
        with replacing(folder) as new:
            model = write_model(self.source, texts, new, "teacher", "mean", lambda step: None)
            write_manifest(new, model.bundle.manifest)
        return folder


def make_teacher(
    job: Job, name: str | None, seconds: float, new_labels: bool, whole_only: bool
) -> Teacher | None:
    """The best that there is time for. It may hold rows out, and then changes the job's corpus.

    With `whole_only`, neither a smaller model nor a part of this one will do.
    """
    rows = job.corpus.train
    if len(rows) > MOST_ROWS:
        rows = random.Random(0).sample(list(rows), MOST_ROWS)
    usual, ends = Start.of(name or DEFAULT_START), job.budget.spent + seconds
    starts = [usual] if whole_only else _starts(usual, bool(name))
    affordable = (s for s in starts if _frozen_seconds(job, s, rows) <= seconds)
    if not (start := next(affordable, None)):
        job.leave_out("the pretrained model")
        return None
    if start.name != usual.name:
        job.leave_out(f"{usual.name}, in whose place the smaller {start.name} reads the rows")
    elif start != usual:
        job.leave_out(f"all but the first {start.layers} layers of {start.name}")
    job.budget.spent += _frozen_seconds(job, start, rows)
    frozen, accuracy_on = _freeze(job, start, rows, new_labels)
    teacher = frozen
    if job.budget.speed.has_gpu or len(job.corpus.train) > MOST_ROWS:
        teacher = _tuned_if_better(job, usual, frozen, accuracy_on, ends - job.budget.spent)
    dev = [row.text for row in job.corpus.dev]
    checked = max(_CHECKED_TOKENS * len(dev) // tokens(dev), _FEWEST_CHECKED)
    teacher.source.sample_size = min(checked, teacher.source.sample_size)
    return teacher


def _starts(usual: Start, is_named: bool) -> Iterator[Start]:
    """The best first."""
    yield usual
    if not is_named:
        with suppress(BundleError):
            yield Start.of(SMALL_START)
    for layers in range(usual.layers - 1, _FEWEST_LAYERS - 1, -1):
        yield usual._replace(layers=layers)


def _frozen_seconds(job: Job, start: Start, rows: Sequence[Example]) -> float:
    """With its export, which reads held-out dev rows with two of the graphs."""
    held_out = 0 if job.validation else tokens(row.text for row in job.corpus.dev)
    exporting = _CHECKING * _CHECKED_TOKENS + (READING_INT8 + _READING) * held_out
    reading, solving = _READING * tokens(row.text for row in rows), 6 * len(rows) ** 3
    return _LOADING_SECONDS + job.budget.seconds(
        start.operations * exporting + solving, start.operations * reading
    )


def _freeze(
    job: Job, start: Start, rows: Sequence[Example], new_labels: bool
) -> tuple[Teacher, Callable[[Sequence[Example]], float]]:
    """With it comes a function that gives its accuracy on rows, each as if it were new."""
    task, is_cut = job.corpus.task, start.layers < read_config(start.name).num_hidden_layers
    loaded = load_encoder(start.name, task.labels, start.layers if is_cut else None)
    from glyphgate_export.pretrained.source import PretrainedSource  # it needs transformers

    pools, kept = pools_for(start.name, start.layers), job.work / FEATURES_FILE
    job.display.say(f"Reading the {len(rows):,} rows once with {start.name}")
    features = read_features(loaded, pools, [row.text for row in rows], kept, job.display)
    truth, groups = (
        truth_of(rows, task),
        job.validation.groups if job.validation else groups_of(rows),
    )
    solved = solve_head(features, truth, groups, task, new_labels)
    identity = solved.left_out.tobytes() + ascii(task.labels).encode()
    training: dict[str, Any] = {
        "run": hashlib.sha256(identity).hexdigest(),
        "from": str(Path(start.name).resolve()) if Path(start.name).is_dir() else start.name,
        "frozen": True,
        "rows": len(job.corpus.train),
        **job.corpus.model_labelled,
        **format_of(job.corpus.train).as_record(),
    }

    def accuracy_on(others: Sequence[Example]) -> float:
        if job.validation:
            places = {row.text: at for at, row in enumerate(rows)}
            found = solved.left_out[[places[row.text] for row in others]]
        else:
            own = read_features(loaded, pools, [row.text for row in others], kept, job.display)
            found = solved.head.probabilities(solved.head.scores(own))
        return float(task.right(task.choose(found), truth_of(others, task)).mean())

    def halved() -> Solved:
        return solve_head(features[::2], truth[::2], groups[::2], task, new_labels=False)

    source = PretrainedSource(loaded, task, training, solved.head, pools)
    characters = character_vectors(loaded, LATEST)
    return Teacher(source, start.operations, characters, solved, rows, halved), accuracy_on


def _tuned_if_better(
    job: Job,
    start: Start,
    frozen: Teacher,
    accuracy_on: Callable[[Sequence[Example]], float],
    seconds: float,
) -> Teacher:
    corpus = _held_out(job) if job.validation else job.corpus
    compared = random.Random(0).sample(list(corpus.dev), min(len(corpus.dev), _COMPARED_ROWS))
    window = {} if job.budget.speed.has_gpu else {"window": CPU_WINDOW}
    epoch = job.budget.seconds(
        on_device=start.operations * _TUNING * tokens((row.text for row in corpus.train), **window)
    )
    checks = job.budget.seconds(
        on_device=start.operations * 3 * _READING * tokens(row.text for row in compared)
    )
    epochs = min((seconds - checks) / epoch, TUNING_EPOCHS)
    # On fewer rows than the head has read, tuning does not catch up with it.
    if epochs * len(corpus.train) < len(frozen.rows):
        job.leave_out("fine-tuning the pretrained model")
        return frozen
    job.budget.spent += checks + epochs * epoch
    steps = math.ceil(epochs * len(corpus.train) / FINE_TUNING["batch_size"])
    is_whole = epochs == TUNING_EPOCHS and job.budget.speed.has_gpu
    options = TrainingOptions() if is_whole else TrainingOptions(steps=steps)
    folder, tuning = RunFolder(job.work / "teacher"), replace(corpus, dev=compared)
    path = job.finish(trainer_for(tuning, folder, options, job.display, start.name))
    *_, tuned = read_record(path)["dev_accuracy"].values()
    usual = accuracy_on(compared)
    job.display.say(f"Fine-tuned, it is right for {tuned:.1%}, and frozen for {usual:.1%}")
    # Rows that are held out no longer teach, and fewer carry the promise, so a tie is a loss.
    chance = math.sqrt(usual * (1 - usual) / len(compared)) if job.validation else 0
    if tuned <= usual + chance:
        return frozen
    job.corpus, job.validation = corpus, None
    return Teacher(open_source(path), start.operations, frozen.characters)


def _held_out(job: Job) -> Corpus:
    """The same rows, with up to a third of them held out of training, near copies and all."""
    assert job.validation
    fold, scored = next(job.validation.folds(3))
    known = {label for row in fold.learnt for label in row.labels}
    rare = [row for row in fold.train if not known.issuperset(row.labels)]
    dev = [row for at in scored if known.issuperset((row := job.corpus.dev[at]).labels)]
    return Corpus([*fold.learnt, *rare], dev)
