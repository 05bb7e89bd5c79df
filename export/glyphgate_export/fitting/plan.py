"""What `fit` trains in the minutes that it has, and what it leaves out. No I/O and no clock."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from glyphgate_export.fitting.speed import Speed
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.options import (
    CPU_TOKENS,
    CPU_WINDOW,
    DEFAULT_START,
    TUNING_EPOCHS,
    TrainingOptions,
)

SMALL_START = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""For frozen features, where `DEFAULT_START` takes too long. It costs a sixth as much."""
WINDOW = 512
CHECKED_TOKENS = 4_000
"""Export checks the teacher's graphs on about so many."""

# One block needs no keys or values for each token, so it is by far the quickest to train and serve.
_ENCODER, _BATCH_SIZE = {"blocks": 1}, 64
_ENCODER_TOKENS, _FEWEST_EPOCHS, _USUAL_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 6e6, 3, 8, 30, 100
_GOING_ON = 0.2  # the share of those epochs that a trained encoder gets
# Tuning needs so many rows of each label. From many more, our encoder learns as well on its own.
_TUNING_ROWS, _PLENTY_OF_ROWS = 30, 100
_FEWEST_LAYERS = 2
# The work for each token, in floating-point operations at the speed of a plain matrix product.
_ENCODER_STEP, _LEXICON, _GATING = 4e6, 1.5e6, 8e6
_STEP_FOR_A_WEIGHT = 8
# The same for a pretrained model, as multiples of the operations of its layers.
_TUNING, _READING, _READING_INT8, _CHECKING = 3.5, 1.4, 0.7, 12
_FIXED_SECONDS, _TEACHER_SECONDS = 45, 30


class Shape(NamedTuple):
    layers: int
    operations: float
    """Of one layer, for one character."""


@dataclass(frozen=True)
class Teacher:
    start: str
    options: TrainingOptions
    operations: float
    """Of all the layers that it keeps, for one character."""
    seconds: float

    @property
    def is_frozen(self) -> bool:
        return self.options.tune_blocks == 0


@dataclass
class Plan:
    teacher: Teacher | None = None
    unlabelled: int = 0
    """How many of the unlabelled texts the teacher labels."""
    encoder: TrainingOptions = field(default_factory=TrainingOptions)
    seconds: float = 0.0
    left_out: list[str] = field(default_factory=list)


@dataclass
class Planner:
    corpus: Corpus
    unlabelled: Sequence[str]
    speed: Speed
    minutes: float
    trained_weights: int | None = None
    """If the encoder starts from a trained one, how many weights that one's blocks have."""

    def __post_init__(self) -> None:
        self._train = [row.text for row in self.corpus.train]
        self._dev = [row.text for row in self.corpus.dev]
        rows, dev = _tokens(self._train), _tokens(self._dev)
        # The lexicon is learnt for the baseline, and again beside each model.
        self._fixed = _FIXED_SECONDS + (3 * _LEXICON * rows + _GATING * dev) / self.speed.cpu
        # A better teacher adds more than the encoder's later epochs do.
        self._least_encoder = self._encoder_seconds(min(_FEWEST_EPOCHS * rows, _ENCODER_TOKENS))

    def wants_teacher(self) -> bool:
        """On a CPU a teacher has time for few rows, and loses to a model that read many more."""
        is_small = _tokens(self._train, CPU_WINDOW) <= 4 * CPU_TOKENS
        return self.speed.has_gpu or is_small or self._rows_per_label < _PLENTY_OF_ROWS

    def teacher(self, start: str | None, shape_of: Callable[[str], Shape | None]) -> Teacher | None:
        """The best that there is time for. `shape_of` gives None for a model that is not there."""
        room = self._seconds - self._fixed - self._least_encoder
        return next((one for one in self._teachers(start, shape_of) if one.seconds <= room), None)

    def plan(self, teacher: Teacher | None) -> Plan:
        plan, tokens = Plan(teacher, seconds=self._fixed), _tokens(self._train)
        if teacher:
            labelling = _READING_INT8 * teacher.operations / self.speed.device
            labelling += _LEXICON / self.speed.cpu
            plan.seconds += teacher.seconds
            plan.unlabelled = self._taught(labelling, self._seconds - plan.seconds)
            taught = _tokens(self.unlabelled[: plan.unlabelled])
            plan.seconds, tokens = plan.seconds + labelling * taught, tokens + taught
            if teacher.is_frozen:
                cut = teacher.options.encoder.get("blocks")
                plan.left_out.append(
                    f"tuning a pretrained model: a head is fitted on {teacher.start} as it is"
                    + (f", cut to its first {cut} layers" if cut else "")
                )
            if unused := len(self.unlabelled) - plan.unlabelled:
                plan.left_out.append(f"{unused:,} of the {len(self.unlabelled):,} unlabelled texts")
        per_epoch = math.ceil((len(self._train) + plan.unlabelled) / _BATCH_SIZE)
        epochs = min(max(round(_ENCODER_TOKENS / tokens), _FEWEST_EPOCHS), _MOST_EPOCHS)
        plan.encoder = TrainingOptions(
            preset="tiny", encoder=_ENCODER, batch_size=_BATCH_SIZE, learning_rate=3e-3
        )
        if self.trained_weights:
            epochs = max(round(_GOING_ON * epochs), math.ceil(_FEWEST_STEPS / per_epoch))
            plan.encoder = TrainingOptions(batch_size=_BATCH_SIZE)
        step_seconds = self._encoder_seconds(tokens) / per_epoch
        steps = max(int((self._seconds - plan.seconds) / step_seconds), _FEWEST_STEPS)
        if steps < epochs * per_epoch:
            plan.encoder = plan.encoder.suggest(steps=steps)
            plan.left_out.append(
                f"{epochs - steps / per_epoch:.1f} of the encoder's {epochs} epochs"
            )
        else:
            plan.encoder, steps = plan.encoder.suggest(epochs=epochs), epochs * per_epoch
        plan.seconds += steps * step_seconds
        return plan

    @property
    def _seconds(self) -> float:
        return 60 * self.minutes

    @property
    def _rows_per_label(self) -> float:
        return len(self._train) / len(self.corpus.labels)

    def _encoder_seconds(self, tokens: float) -> float:
        step = max(_ENCODER_STEP, _STEP_FOR_A_WEIGHT * (self.trained_weights or 0))
        return step * tokens / self.speed.cpu

    def _taught(self, labelling: float, seconds: float) -> int:
        """How many unlabelled texts there is time to label, and then to learn from."""
        rows, count = _tokens(self._train), 0
        for taught in accumulate(_tokens([text]) for text in self.unlabelled):
            learnt = min(_USUAL_EPOCHS * (rows + taught), _ENCODER_TOKENS)
            learnt = max(learnt, _FEWEST_EPOCHS * (rows + taught))
            if labelling * taught + self._encoder_seconds(learnt) > seconds:
                break
            count += 1
        return count

    def _teachers(
        self, start: str | None, shape_of: Callable[[str], Shape | None]
    ) -> Iterator[Teacher]:
        """The best first."""
        name = start or DEFAULT_START
        if usual := shape_of(name):
            short = _tokens(self._train, CPU_WINDOW)
            read = 1.0 if self.speed.has_gpu else min(CPU_TOKENS / short, 1)
            if self.speed.has_gpu or read * self._rows_per_label >= _TUNING_ROWS:
                tuned = TUNING_EPOCHS * (_tokens(self._train) if self.speed.has_gpu else short)
                work = _TUNING * (tuned if self.speed.has_gpu else min(tuned, CPU_TOKENS))
                work += 2 * _READING * _tokens(self._dev[:1000], CPU_WINDOW)
                yield self._costed(name, TrainingOptions(), usual, work, consulted=0.5)
            yield self._frozen(name, usual)
        if not start and (small := shape_of(SMALL_START)):
            yield self._frozen(SMALL_START, small)
        for layers in range(usual.layers - 1, _FEWEST_LAYERS - 1, -1) if usual else ():
            assert usual
            yield self._frozen(name, usual._replace(layers=layers), blocks=layers)

    def _frozen(self, start: str, shape: Shape, **encoder: int) -> Teacher:
        options = TrainingOptions(tune_blocks=0, encoder=encoder)
        return self._costed(start, options, shape, _READING * _tokens(self._train), consulted=1.0)

    def _costed(
        self, start: str, options: TrainingOptions, shape: Shape, work: float, consulted: float
    ) -> Teacher:
        """`work` is that of training, and `consulted` the share of dev rows that it will read."""
        operations = shape.layers * shape.operations
        seconds = operations * (
            work / self.speed.device
            + _CHECKING * CHECKED_TOKENS / self.speed.cpu
            + _READING_INT8 * consulted * _tokens(self._dev) / self.speed.int8
        )
        return Teacher(start, options, operations, _TEACHER_SECONDS + seconds)


def _tokens(texts: Sequence[str], window: int = WINDOW) -> int:
    return sum(min(len(text), window) + 2 for text in texts)
