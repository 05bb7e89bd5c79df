"""The training loop."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch.nn import functional

from glyphgate.text.files import Example
from glyphgate.text.normalize import normalize
from glyphgate.text.vocabulary import Vocabulary
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.model.config import PRESETS, EncoderConfig
from glyphgate_export.model.encoder import Encoder
from glyphgate_export.training.augment import HomophoneAugmenter
from glyphgate_export.training.dataset import Batch, Dataset
from glyphgate_export.training.optimizer import (
    Schedule,
    has_fast_bfloat16,
    make_optimizer,
    pick_device,
)
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.resume import Position, ResumeFile

EARLY_EXIT_WEIGHT = 0.5
POSITION_DROPOUT = 0.2
WRONG_LABELS_SHARE = 0.1  # label smoothing: the right label's target is 0.9
EVALUATIONS_PER_EPOCH = 1
SAVE_EVERY_SECONDS = 60


def exit_accuracies(encoder: Encoder, data: Dataset, device: torch.device) -> list[float]:
    encoder.eval()
    right = np.zeros(len(encoder.config.exits))
    with torch.no_grad():
        for batch in data.by_length():
            batch = batch.to(device)
            logits = encoder(batch.ids, batch.lengths).logits
            right += [int((scores.argmax(-1) == batch.labels).sum()) for scores in logits]
    return [float(count) / len(data) for count in right]


class Trainer:
    """Every random choice follows from the seed and the step, so a resumed run ends the same."""

    def __init__(
        self,
        train: Sequence[Example],
        dev: Sequence[Example],
        folder: Path,
        options: TrainingOptions,
    ) -> None:
        self.options, self.folder = options, folder
        self.device = pick_device(options.device)
        self.labels = sorted({row.label for row in train})
        self.vocabulary = Vocabulary().extended(normalize(row.text) for row in train)
        config = EncoderConfig(
            vocabulary_size=len(self.vocabulary),
            label_count=len(self.labels),
            **{**PRESETS[options.preset], **options.encoder},
        )
        torch.manual_seed(options.seed)
        self.encoder = Encoder(config).to(self.device)
        self.optimizer = make_optimizer(self.encoder)
        self.train = Dataset(train, self.vocabulary, self.labels, config.max_length)
        self.dev = Dataset(dev, self.vocabulary, self.labels, config.max_length)
        self.augment = HomophoneAugmenter(self.vocabulary, options.augment)
        order = np.random.default_rng(options.seed)
        self.batches = [
            rows
            for _ in range(options.epochs)
            for rows in self.train.shuffled(options.batch_size, order)
        ]
        self.schedule = Schedule(options.learning_rate, len(self.batches))
        self.resume = ResumeFile(folder, [*train, *dev], options)

    def run(self, progress: Progress) -> Checkpoint:
        self.folder.mkdir(parents=True, exist_ok=True)
        at = self.resume.restore(self.encoder, self.optimizer)
        steps = len(self.batches)
        evaluations = self.options.epochs * EVALUATIONS_PER_EPOCH
        evaluate_at = {steps * count // evaluations for count in range(1, evaluations + 1)}
        task = progress.add_task("training", total=steps, completed=at.step)
        saved = time.monotonic()
        while at.step < steps:
            loss = self._step(at.step)
            at.step += 1
            progress.update(task, completed=at.step, description=f"loss {loss:.3f}")
            if at.step in evaluate_at:
                progress.console.print(self._keep_if_best(at))
            if at.step in evaluate_at or time.monotonic() - saved > SAVE_EVERY_SECONDS:
                self.resume.save(self.encoder, self.optimizer, at)
                saved = time.monotonic()
        self.resume.remove()
        return Checkpoint.load(self.folder)

    def _step(self, step: int) -> float:
        random = np.random.default_rng([self.options.seed, step])
        torch.manual_seed(int(random.integers(2**63)))
        rows = self.batches[step]
        windows = [self.augment(self.train.random_window(row, random), random) for row in rows]
        batch = Batch.of(windows, self.train.labels[rows]).to(self.device)
        self.encoder.train()
        warming_up = step < self.schedule.warm_up
        self.encoder.embedding.position_dropout = POSITION_DROPOUT if warming_up else 0.0
        shallow = bool(random.random() >= self.options.deep_share)
        with torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device)):
            logits = self.encoder(batch.ids, batch.lengths, first_exit_only=shallow).logits
        smoothing = WRONG_LABELS_SHARE * len(self.labels) / (len(self.labels) - 1)
        *early, last = (
            functional.cross_entropy(scores, batch.labels, label_smoothing=smoothing)
            for scores in logits
        )
        self.optimizer.zero_grad(set_to_none=True)
        (last + EARLY_EXIT_WEIGHT * sum(early)).backward()
        torch.nn.utils.clip_grad_norm_(self.encoder.parameters(), 1.0)
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.rate(step)
        self.optimizer.step()
        return last.item()

    def _keep_if_best(self, at: Position) -> str:
        accuracies = exit_accuracies(self.encoder, self.dev, self.device)
        by_exit = dict(zip(map(str, self.encoder.config.exits), accuracies, strict=True))
        if accuracies[-1] >= at.best_accuracy:
            at.best_accuracy = accuracies[-1]
            record = {
                "options": self.options.model_dump(),
                "rows": len(self.train),
                "dev_rows": len(self.dev),
                "step": at.step,
                "steps": len(self.batches),
                "dev_accuracy": by_exit,
            }
            Checkpoint(self.encoder, self.vocabulary, self.labels, record).save(self.folder)
        scores = ", ".join(f"block {block} {value:.2%}" for block, value in by_exit.items())
        return f"step {at.step}/{len(self.batches)}: dev accuracy after {scores}"
