"""The training loop."""

import math
import time
from contextlib import closing
from typing import Any

import numpy as np
import torch
from tensorboardX import SummaryWriter

from glyphgate.bundle.fingerprints import write_fingerprints
from glyphgate.bundle.loading import LEXICON_FILE
from glyphgate.errors import TrainingError
from glyphgate.files.examples import format_of
from glyphgate_export.calibration.lexicon import write_lexicon
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.pretrained.trainee import PretrainedTrainee
from glyphgate_export.training.data.corpus import Corpus, write_examples
from glyphgate_export.training.encoder_trainee import EncoderTrainee
from glyphgate_export.training.evaluation import lexicon_accuracy, mean_entropies, score_dev
from glyphgate_export.training.folder import HELD_OUT_FILE, RunFolder
from glyphgate_export.training.hardware import pick_device
from glyphgate_export.training.health import LOG_EVERY_STEPS, RecentUpdates
from glyphgate_export.training.learner import Learner, Update
from glyphgate_export.training.objective import Objective, label_weights
from glyphgate_export.training.optimizer import Schedule
from glyphgate_export.training.options import DEFAULT_START, TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.record import read_record
from glyphgate_export.training.resume import Position, ResumeFile, identify_run
from glyphgate_export.training.trainee import Trainee

STALL_BOOST = 1.2
SAVE_EVERY_SECONDS = 60
MOST_SKIPPED_IN_A_ROW = 10
ENTROPY_ROWS = 16
MOST_DEV_CHECKS = 10


class Diverged(TrainingError):
    """The run's numbers are no longer finite, and going on cannot mend them."""


def train_model(
    corpus: Corpus,
    folder: RunFolder,
    options: TrainingOptions,
    display: Display,
    start: Checkpoint | str | None = None,
) -> dict[str, Any]:
    trainer = trainer_for(corpus, folder, options, display, start)
    training = trainer.run()
    trainer.compare_with_lexicon(training)
    return training


def trainer_for(
    corpus: Corpus,
    folder: RunFolder,
    options: TrainingOptions,
    display: Display,
    start: Checkpoint | str | None = None,
) -> "Trainer":
    """`start` is a trained encoder of ours, or a pretrained model's folder or name."""
    if isinstance(start, str):
        return Trainer(PretrainedTrainee(corpus, options, start), corpus, folder, display)
    return Trainer(EncoderTrainee(corpus, options, start), corpus, folder, display)


class Trainer:
    """Every random choice follows from the seed and the step, so a resumed run ends the same."""

    def __init__(
        self, trainee: Trainee, corpus: Corpus, folder: RunFolder, display: Display
    ) -> None:
        self.trainee, self.corpus, self.folder, self.display = trainee, corpus, folder, display
        self.options = options = trainee.options
        self.network, self.train, self.dev = trainee.network, trainee.train, trainee.dev
        self.identity = identify_run(corpus, options, trainee.start)
        device = pick_device(options.device)
        self.objective = Objective(label_weights(corpus, options).to(device), trainee.penalty)
        self.learner = Learner(trainee, self.objective, options, device)
        per_epoch = self.train.batch_count(options.batch_size)
        epochs, order = math.ceil(trainee.steps / per_epoch), np.random.default_rng(options.seed)
        self.batches = [
            rows for _ in range(epochs) for rows in self.train.shuffled(options.batch_size, order)
        ][: trainee.steps]
        self._check_every = per_epoch * math.ceil(epochs / MOST_DEV_CHECKS)
        assert options.learning_rate
        self.schedule = Schedule(options.learning_rate, len(self.batches))
        self._resume = ResumeFile(folder.resume_file, self.identity)
        self._at, self._recent, self._skipped = Position(), RecentUpdates(), 0
        self._warned: set[str] = set()

    @property
    def has_finished(self) -> bool:
        """Whether the folder already holds what this very run would give."""
        return read_record(self.folder.path).get("run") == self.identity

    def forget_another_run(self) -> None:
        """Drops what a killed run with other rows or options left, which `run` would refuse."""
        with self.folder.claimed():
            if not self._resume.is_ours():
                self._resume.remove()

    def run(self) -> dict[str, Any]:
        """Gives the record of how the model that it kept was trained."""
        with self.folder.claimed():
            self._at = self._resume.restore(self.network, self.learner.optimizer)
            self._introduce()
            if not self._at.step:
                self.folder.clear_unfinished()
                self.trainee.prepare(self.learner.read, self.folder.unfinished, self.display)
            # Purging hides what a killed run logged after the step that it goes on from.
            log = SummaryWriter(
                str(self.folder.log.resolve() / self.identity[:8]), purge_step=self._at.step + 1
            )
            try:
                with closing(log):
                    self._loop(log)
            except Diverged as error:
                raise Diverged(f"{error}; try a lower --learning-rate. {self._salvage()}") from None
            self._write_companions()
            self.folder.publish()
        return read_record(self.folder.path)

    def _introduce(self) -> None:
        weights = list(self.network.parameters())
        size = f"{sum(each.numel() for each in weights) / 1e6:.1f} M weights"
        if not all(each.requires_grad for each in weights):
            size += f", {sum(e.numel() for e in weights if e.requires_grad) / 1e6:.1f} M learning"
        self.display.say(
            f"Training {self.trainee.name} ({size}) on {self.learner.device} in "
            f"{str(self.learner.precision).removeprefix('torch.')}: {len(self.train):,} rows, "
            f"{len(self.corpus.labels)} labels, {len(self.corpus.dev):,} dev rows"
        )
        if 0 < (seen := sum(map(len, self.batches))) < len(self.train):
            self.display.say(
                f"Its {len(self.batches):,} steps read {seen / len(self.train):.0%} of the rows; "
                "--epochs 1 reads them all"
            )
        if self._at.step:
            self.display.say(f"Resuming after step {self._at.step:,}")
        if self.folder.holds_model:
            self.display.say("The model already in --out is replaced only if this run finishes")
        if leaked := self.corpus.count_leaked():
            self.display.warn(
                f"{leaked:,} of the dev rows are also training rows, so the dev accuracy is too "
                "good and they cannot support a promise; remove them from one side"
            )

    def _loop(self, log: SummaryWriter) -> None:
        at, steps = self._at, len(self.batches)
        if not steps:
            self._keep_if_best(log)
            return
        saved = time.monotonic()
        with self.display.bar(steps, at.step) as advance:
            while at.step < steps:
                update = self._step(at.step)
                at.step += 1
                if update:
                    self._observe(update)
                if recent := self._recent.updates:
                    advance(at.step, f"loss {np.mean([each.loss for each in recent]):.3f}")
                if at.step % LOG_EVERY_STEPS == 0 or at.step == steps:
                    self._check_health(log)
                if checks_dev := at.step % self._check_every == 0 or at.step == steps:
                    self._keep_if_best(log)
                if checks_dev or time.monotonic() - saved > SAVE_EVERY_SECONDS:
                    self._resume.save(self.network, self.learner.optimizer, at)
                    saved = time.monotonic()

    def _step(self, step: int) -> Update | None:
        random = np.random.default_rng([self.options.seed, step])
        torch.manual_seed(int(random.integers(2**63)))
        rows, augment = self.batches[step], self.trainee.augment
        windows = [augment(self.train.random_window(row, random), random) for row in rows]
        self.trainee.begin_step(self.schedule, step)
        shallow = bool(random.random() >= self.options.deep_share)
        rate = self.schedule.rate(step) * STALL_BOOST**self._at.boosts
        return self.learner.learn(self.train.batch(rows, windows), rate, shallow)

    def _observe(self, update: Update) -> None:
        if update.is_finite:
            self._skipped = 0
            self._recent.updates.append(update)
            return
        self._skipped += 1
        self._warn("the loss or its gradient is not finite; each such batch is skipped")
        if self._skipped == MOST_SKIPPED_IN_A_ROW:
            raise Diverged(f"the loss was not finite for {self._skipped} steps in a row")

    def _check_health(self, log: SummaryWriter) -> None:
        recent, self._recent = self._recent, RecentUpdates()
        if not recent.updates:
            return
        rows = self.learner.governor.limit
        entropies = mean_entropies(self.learner.read, (self.dev or self.train).sample(ENTROPY_ROWS))
        for tag, value in {**recent.scalars(entropies), "train/micro_batch": rows}.items():
            log.add_scalar(tag, value, self._at.step)
        log.flush()
        for symptom in recent.symptoms(entropies):
            self._warn(symptom)
        if "embedding" in recent.dead_layers() and self._at.boosts < self.options.stall_boosts:
            self._at.boosts += 1
            self.display.say(
                f"step {self._at.step:,}: the embedding has stalled, so the learning rate rises by "
                f"a factor of {STALL_BOOST} ({self._at.boosts} of {self.options.stall_boosts})"
            )

    def _warn(self, symptom: str) -> None:
        if symptom not in self._warned:
            self._warned.add(symptom)
            self.display.warn(f"step {self._at.step:,}: {symptom}")

    def _keep_if_best(self, log: SummaryWriter) -> None:
        at, weights = self._at, self.objective.label_weights
        if not self.dev:
            at.best_step = at.step
            self.trainee.save(self.folder.unfinished, self._record())
            return
        score = score_dev(self.learner.read, self.trainee.exits, self.dev, weights)
        if not score.is_finite:
            raise Diverged("the model's scores on the dev rows are not finite")
        # Longer training tends to be better, so a loss that chance explains does not count.
        chance = math.sqrt(at.best_merit * (1 - at.best_merit) / len(self.dev))
        if score.merit >= at.best_merit - chance:
            at.best_step, at.best_merit = at.step, max(score.merit, at.best_merit)
            training = self._record() | {"dev_accuracy": score.accuracy}
            self.trainee.save(self.folder.unfinished, training)
        for block, accuracy in score.accuracy.items():
            log.add_scalar(f"dev_accuracy/exit{block}", accuracy, at.step)
        by_exit = ", ".join(f"block {block} {value:.2%}" for block, value in score.accuracy.items())
        when = f"step {at.step:,}/{len(self.batches):,}" if self.batches else "head fitted"
        self.display.say(f"{when}: dev accuracy after {by_exit}")

    def _record(self) -> dict[str, Any]:
        return {
            "run": self.identity,
            "options": self.options.model_dump(),
            "rows": len(self.corpus.train),
            **self.corpus.model_labelled,
            **format_of(self.corpus.train).as_record(),
            "dev_rows": len(self.dev),
            "step": self._at.step,
            "steps": len(self.batches),
        }

    def _write_companions(self) -> None:
        """What `export` needs beside the checkpoint."""
        if not self.dev:
            return
        self.display.say("Learning the lexicon")
        path = self.folder.unfinished / LEXICON_FILE
        write_lexicon(self.corpus.learnt, self.corpus.task, path, self.trainee.normalization)
        write_examples(self.folder.unfinished / HELD_OUT_FILE, self.corpus.dev)
        write_fingerprints(self.folder.unfinished, self.corpus.fingerprints)

    def compare_with_lexicon(self, training: dict[str, Any]) -> None:
        *_, model = training["dev_accuracy"].values()
        alone = lexicon_accuracy(
            self.folder.path / LEXICON_FILE, self.corpus, self.trainee.normalization
        )
        if alone > model and not self.corpus.taught:
            way_out = {
                None: f"A pretrained model may do better: --from {DEFAULT_START}",
                0: "Leave out --freeze",
            }.get(self.options.tune_blocks, "Train for more --epochs")
            self.display.warn(
                f"the lexicon alone scores {alone:.1%} on the dev rows, and the model only "
                f"{model:.1%}. {way_out}"
            )

    def _salvage(self) -> str:
        self._resume.remove()  # the same command would only fail again, and another must not wait
        if not self._at.best_step:
            return "No epoch had ended, so this run leaves no checkpoint"
        self._write_companions()
        return f"The last good checkpoint stands in {self.folder.unfinished}, ready for export"
