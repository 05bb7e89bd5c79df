"""A trained encoder with its vocabulary and labels, and the folder in which `train` keeps it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from glyphgate.bundle.task import Task
from glyphgate.errors import BundleError
from glyphgate.files.output import drafting
from glyphgate.text.vocabulary import Vocabulary
from glyphgate_export.model.config import EncoderConfig
from glyphgate_export.model.encoder import Encoder

FORMAT_VERSION = 2  # 1 had no `lstm_input`, `multi_label` or `normalization`
BEST_FILE = "best.safetensors"


@dataclass
class Checkpoint:
    encoder: Encoder
    vocabulary: Vocabulary
    labels: list[str]
    training: dict[str, Any] = field(default_factory=dict)
    """How it was trained and what it scored; the model card repeats this."""

    @property
    def task(self) -> Task:
        return Task.of(self.labels, self.encoder.config.multi_label)

    def save(self, folder: Path) -> None:
        header = {
            "encoder": self.encoder.config.model_dump(),
            "vocabulary": self.vocabulary.characters,
            "normalization": self.vocabulary.normalization.value,
            "labels": self.labels,
            "training": self.training,
        }
        write_tensors(folder / BEST_FILE, self.encoder.state_dict(), header)

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        return cls.assemble(*read_tensors(folder / BEST_FILE), origin=folder / BEST_FILE)

    @classmethod
    def assemble(
        cls, weights: dict[str, torch.Tensor], header: dict[str, Any], origin: Path
    ) -> "Checkpoint":
        try:
            encoder = Encoder(EncoderConfig(**header["encoder"]))
            encoder.load_state_dict(weights)
            vocabulary = Vocabulary(header["vocabulary"], header.get("normalization", 1))
            return cls(encoder.eval(), vocabulary, header["labels"], header["training"])
        except (KeyError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BundleError(f"{origin}: not a glyphgate encoder: {cause}") from error


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], header: dict[str, Any]) -> None:
    """Replaces `path` in one step, so a kill leaves the old file or the new one."""
    described = json.dumps({"format_version": FORMAT_VERSION, **header})
    # Copies, because cuDNN keeps an LSTM's tensors in one buffer, which safetensors refuses.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with drafting(path) as draft:
        draft.write_bytes(save(copies, {"glyphgate": described}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["glyphgate"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise BundleError(f"{path}: not a whole glyphgate checkpoint ({error})") from error
    if header["format_version"] > FORMAT_VERSION:
        raise BundleError(f"{path}: written by a later release; upgrade glyphgate")
    return tensors, header
