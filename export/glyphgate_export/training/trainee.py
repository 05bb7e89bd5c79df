"""All that the trainer needs of a kind of model: our encoder, or a pretrained one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from glyphgate.text.normalize import Normalization
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.model.encoder import EncoderOutput
from glyphgate_export.training.data.dataset import Batch, Dataset
from glyphgate_export.training.optimizer import Schedule
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.progress import Display

Read = Callable[[Batch], Iterator[tuple[Batch, EncoderOutput]]]
"""Runs the model without dropout, on as many rows at a time as memory allows."""


class Trainee(Protocol):
    name: str
    options: TrainingOptions
    """The user's, with the defaults that suit this model, these rows and the device."""
    network: nn.Module
    """Called like `Encoder`. The weights that require a gradient learn."""
    start: nn.Module | None
    """The trained weights that the run starts from."""
    normalization: Normalization
    exits: list[int]
    train: Dataset
    dev: Dataset
    steps: int

    def prepare(self, read: Read, folder: Path, display: Display) -> None:
        """Runs before the first step. What it writes in `folder` is there when a run resumes."""
        ...

    def begin_step(self, schedule: Schedule, step: int) -> None: ...

    def augment(self, ids: TokenIds, random: np.random.Generator) -> TokenIds: ...

    def penalty(self, output: EncoderOutput, batch: Batch) -> Tensor | float:
        """What it adds to the loss, as a sum over the rows."""
        ...

    def layers(self, shallow: bool) -> dict[str, nn.Module]:
        """Those that learn in a step, by their names in the log."""
        ...

    def save(self, folder: Path, training: dict[str, Any]) -> None: ...
