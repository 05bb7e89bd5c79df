"""All that export needs of a kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from glyphgate.bundle.manifest import ModelParts
from glyphgate.bundle.task import Task
from glyphgate.text.tokenizer import TokenIds, Tokenizer
from glyphgate_export.exporting.reference import Answers

PRETRAINED_SAMPLE = 200  # each window takes a tenth of a second in fp32


@dataclass(frozen=True)
class Written:
    parts: ModelParts
    expected: dict[int, Answers]
    """The reference's answers to the sample, by exit."""
    reference: str = "PyTorch"


class Source(Protocol):
    task: Task
    tokenizer: Tokenizer
    vocabulary_size: int
    max_length: int
    """The tokens of a window, special ones included."""
    sample_size: int
    """How many dev windows each graph is checked on."""
    training: dict[str, Any]
    """How it was trained, for the model card."""

    def write(self, folder: Path, sample: Sequence[list[TokenIds]]) -> Written:
        """Puts its weights and graphs in `folder`, and runs its reference on the batches."""
        ...
