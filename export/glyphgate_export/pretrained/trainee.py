"""A pretrained encoder, as the trainer sees it."""

import math
import random
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from glyphgate.errors import TrainingError
from glyphgate.text.normalize import LATEST
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.model.encoder import EncoderOutput
from glyphgate_export.pretrained.features import own_pooling
from glyphgate_export.pretrained.head import Head
from glyphgate_export.pretrained.loading import Pretrained, load_encoder, read_config
from glyphgate_export.pretrained.pooling import add_pooling_layer, can_pool, pooled
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.data.dataset import Batch, Dataset
from glyphgate_export.training.hardware import pick_device
from glyphgate_export.training.kept import Vectors, compute_once
from glyphgate_export.training.objective import label_weights, start_at_base_rates
from glyphgate_export.training.optimizer import Schedule
from glyphgate_export.training.options import (
    CPU_TOKENS,
    CPU_TUNED_SHARE,
    CPU_WINDOW,
    FEWEST_TUNING_STEPS,
    FINE_TUNING,
    TUNING_EPOCHS,
    TrainingOptions,
)
from glyphgate_export.training.progress import Display
from glyphgate_export.training.record import RECORD_FILE, write_record
from glyphgate_export.training.resume import identify_run
from glyphgate_export.training.trainee import Read

CPU_DEV_ROWS = 1000
_OURS_ONLY = ("preset", "augment", "deep_share", "guidance", "stall_boosts")


class PretrainedTrainee:
    def __init__(self, corpus: Corpus, options: TrainingOptions, source: str) -> None:
        _refuse_our_encoders_options(options)
        torch.manual_seed(options.seed)
        task = corpus.task
        self._loaded = load_encoder(
            source, task.labels, options.encoder.get("blocks"), task.multi_label
        )
        self._corpus, self._head = corpus, Head.of(self._loaded.model)
        known = read_config(source)
        depth = self._loaded.model.config.num_hidden_layers
        if known.num_hidden_layers != depth or known.id2label != dict(enumerate(corpus.labels)):
            self._head.reset()
            start_at_base_rates(self._head.output, corpus)
        self._blocks = self._loaded.blocks
        self._pools_mean = can_pool(self._loaded.model.config) and own_pooling(source) != "cls"
        self.name, self.exits = source, [depth]
        self.network: nn.Module = _Network(self._loaded)
        self.start: nn.Module | None = self.network

        on_cpu = pick_device(options.device).type == "cpu"
        self.normalization = options.normalization or LATEST
        length = _window(self._loaded, options, on_cpu)
        tokenizer = self._loaded.subwords(self.normalization)
        dev = list(corpus.dev)
        if on_cpu and len(dev) > CPU_DEV_ROWS:
            dev = random.Random(0).sample(dev, CPU_DEV_ROWS)
        self.train = Dataset(corpus.learnt, tokenizer, task, length, corpus.soft)
        self.dev = Dataset(dev, tokenizer, task, length)
        self.options, self.steps = self._settle(options, on_cpu)
        self.network.requires_grad_(False)
        for layer in self.layers(shallow=False).values():
            layer.requires_grad_(True)

    def _settle(self, options: TrainingOptions, on_cpu: bool) -> tuple[TrainingOptions, int]:
        depth = len(self._blocks)
        tuned = math.ceil(CPU_TUNED_SHARE * depth) if on_cpu else depth
        options = options.suggest(**FINE_TUNING, tune_blocks=tuned)
        if not options.tune_blocks:
            return options, 0
        if options.tune_blocks > depth:
            raise TrainingError(f"--tune-blocks: give at most {depth}, the blocks of {self.name}")
        per_epoch, is_open = (
            self.train.batch_count(options.batch_size),
            not options.is_given("epochs"),
        )
        options = options.lasting(per_epoch, TUNING_EPOCHS, FEWEST_TUNING_STEPS)
        steps = options.epochs * per_epoch
        affordable = math.ceil(CPU_TOKENS / (self.train.lengths.mean() + 2) / options.batch_size)
        if on_cpu and is_open and affordable < steps:
            options = options.suggest(steps=affordable)
        return options, options.steps or steps

    def prepare(self, read: Read, folder: Path, display: Display) -> None:
        if self.steps:
            return
        display.say("Reading each row once, to fit the head")
        texts = [row.text for row in self._corpus.learnt]
        run = identify_run(self._corpus, self.options, self.start)
        maker = f"{run} pooled"  # so that stored vectors of the first token are not reused
        vectors = compute_once(
            texts, partial(self._vectors, read), folder / ".kept", maker, display
        )
        weights = label_weights(self._corpus, self.options)
        self._head.fit(torch.from_numpy(vectors), self.train.labels, weights)
        if self._pools_mean:
            add_pooling_layer(self._loaded)

    def _vectors(self, read: Read, rows: NDArray[np.intp]) -> Vectors:
        """What the head will get."""
        found: list[Tensor] = []
        if is_pooled := self._pools_mean:
            hook = self._loaded.model.base_model.register_forward_hook(
                lambda _, given, output: found.append(output[0])
            )
        else:
            hook = self._head.square.register_forward_pre_hook(
                lambda _, given: found.append(given[0])
            )
        with hook:
            vectors = [
                pooled(found.pop(), part.lengths) if is_pooled else found.pop()
                for part, _ in read(self.train.batch(rows))
            ]
        return torch.cat(vectors).float().cpu().numpy()

    def begin_step(self, schedule: Schedule, step: int) -> None:
        pass

    def augment(self, ids: TokenIds, random: np.random.Generator) -> TokenIds:
        return ids

    def penalty(self, output: EncoderOutput, batch: Batch) -> float:
        return 0.0

    def layers(self, shallow: bool) -> dict[str, nn.Module]:
        frozen = len(self._blocks) - (self.options.tune_blocks or 0)
        named = [(f"block{depth}", block) for depth, block in enumerate(self._blocks, start=1)]
        layers = dict(named[frozen:]) | {f"exit{self.exits[0]}": self._head.layers}
        return (
            layers if frozen else {"embedding": self._loaded.model.base_model.embeddings} | layers
        )

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        """Each file takes its place in one step."""
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as draft:
            self._loaded.model.save_pretrained(draft)
            self._loaded.tokenizer.save_pretrained(draft)
            write_record(Path(draft), training | {"from": self.name})
            for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == RECORD_FILE):
                path.replace(folder / path.name)


class _Network(nn.Module):
    def __init__(self, loaded: Pretrained) -> None:
        super().__init__()
        self.model: Any = loaded.model
        self._blocks = loaded.blocks

    def forward(self, ids: Tensor, lengths: Tensor, first_exit_only: bool = False) -> EncoderOutput:
        mask = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
        logits = self.model(input_ids=ids.long(), attention_mask=mask.long()).logits
        return EncoderOutput([logits.float()], [])

    def train(self, mode: bool = True) -> "_Network":
        """Layers that do not learn get no dropout, which on a CPU costs as much as their work."""
        super().train(mode)
        for layer in (self.model.base_model.embeddings, *self._blocks):
            layer.train(mode and next(layer.parameters()).requires_grad)
        return self


def _window(loaded: Pretrained, options: TrainingOptions, on_cpu: bool) -> int:
    is_short = on_cpu and options.tune_blocks != 0  # a frozen model reads each row only once
    usual = min(CPU_WINDOW, loaded.max_length) if is_short else loaded.max_length
    length: int = options.encoder.get("max_length", usual)
    if not 8 <= length <= loaded.max_length:
        raise TrainingError(f"--max-length: give 8 to {loaded.max_length}, which this model reads")
    return length


def _refuse_our_encoders_options(options: TrainingOptions) -> None:
    given = [name for name in _OURS_ONLY if options.is_given(name) and getattr(options, name)]
    given += [name for name in options.encoder if name not in ("blocks", "max_length")]
    if given:
        flag = "--" + given[0].replace("_", "-")
        raise TrainingError(f"{flag} is for our own encoder; leave out {flag} or --from")
