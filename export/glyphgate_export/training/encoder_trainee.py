"""Our own encoder, as the trainer sees it."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from glyphgate.errors import TrainingError
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.model.encoder import EncoderOutput
from glyphgate_export.training.data.augment import HomophoneAugmenter
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.data.dataset import Batch, Dataset
from glyphgate_export.training.guidance import Guidance, guidance_weight
from glyphgate_export.training.optimizer import Schedule
from glyphgate_export.training.options import FEWEST_STEPS, PEAK_RATES, TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.start import nearest_preset, starting_model
from glyphgate_export.training.trainee import Read

POSITION_DROPOUT = 0.2


class EncoderTrainee:
    def __init__(
        self, corpus: Corpus, options: TrainingOptions, init: Checkpoint | None = None
    ) -> None:
        if options.tune_blocks is not None:
            raise TrainingError("--freeze and --tune-blocks need a pretrained model; add --from")
        self.model = model = starting_model(corpus, options, init)
        self.network: nn.Module = model.encoder
        self.start: nn.Module | None = init.encoder if init else None
        config = model.encoder.config
        self.name: str = nearest_preset(config)
        self.exits, self.normalization = config.exits, model.vocabulary.normalization
        self.train = Dataset(
            corpus.learnt, model.vocabulary, model.task, config.max_length, corpus.soft
        )
        self.dev = Dataset(corpus.dev, model.vocabulary, model.task, config.max_length)
        per_epoch = self.train.batch_count(options.batch_size)
        if not init:
            options = options.lasting(per_epoch, options.epochs, FEWEST_STEPS)
        options = options.model_copy(update={"preset": self.name})
        self.options = options.suggest(learning_rate=PEAK_RATES[nearest_preset(config)])
        self.steps = options.steps or options.epochs * per_epoch
        self.guidance, self.guidance_weight = Guidance(model.vocabulary, config), 0.0
        self._augmenter = HomophoneAugmenter(model.vocabulary, options.augment)

    def prepare(self, read: Read, folder: Path, display: Display) -> None:
        pass

    def begin_step(self, schedule: Schedule, step: int) -> None:
        warming_up = step < schedule.warm_up
        self.model.encoder.embedding.position_dropout = POSITION_DROPOUT if warming_up else 0.0
        if self.options.guidance:
            self.guidance_weight = guidance_weight(schedule, step)

    def augment(self, ids: TokenIds, random: np.random.Generator) -> TokenIds:
        return self._augmenter(ids, random)

    def penalty(self, output: EncoderOutput, batch: Batch) -> Tensor | float:
        if not self.guidance_weight:
            return 0.0
        loss = self.guidance.loss(output.attention, batch.ids, batch.lengths)
        return self.guidance_weight * loss.sum()

    def layers(self, shallow: bool) -> dict[str, nn.Module]:
        encoder = self.model.encoder
        layers: dict[str, nn.Module] = {"embedding": encoder.embedding}
        for depth, block in enumerate(list(encoder.blocks)[: 1 if shallow else None], start=1):
            layers[f"block{depth}"] = block
            if str(depth) in encoder.exits:
                layers[f"exit{depth}"] = encoder.exits[str(depth)]
        return layers

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        self.model.training = training
        self.model.save(folder)
