"""What PyTorch makes of some windows: the answers to match, and the ranges for int8."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from glyphgate.engine.backend import Floats
from glyphgate.text.vocabulary import TokenIds, pad_batch
from glyphgate_export.graphs.precision import Ranges
from glyphgate_export.graphs.weights import quantized_layers
from glyphgate_export.model.encoder import Encoder, head_entropy

BATCH_TOKENS = 1024


@dataclass(frozen=True)
class Answers:
    """One exit's, with a row for each window."""

    probabilities: Floats
    attention: Floats

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.attention for part in parts]),
        )

    @property
    def labels(self) -> NDArray[np.intp]:
        return np.asarray(self.probabilities.argmax(axis=1))


def batched(windows: Sequence[TokenIds]) -> Iterator[list[TokenIds]]:
    """Batches of like length, shortest first."""
    batch: list[TokenIds] = []
    for window in sorted(windows, key=len):
        if batch and (len(batch) + 1) * (len(window) + 1) > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(window)
    yield batch


def run_encoder(
    encoder: Encoder, batches: Sequence[list[TokenIds]]
) -> tuple[dict[int, Answers], Ranges]:
    """The answers by exit, and the range of each linear layer's input."""
    ranges: dict[str, tuple[float, float]] = {}

    def watch(layer: str, _: object, inputs: tuple[torch.Tensor]) -> None:
        lowest, highest = ranges.get(layer, (0.0, 0.0))
        ranges[layer] = min(lowest, float(inputs[0].min())), max(highest, float(inputs[0].max()))

    hooks = [
        module.register_forward_pre_hook(partial(watch, name))
        for name, module in quantized_layers(encoder).items()
    ]
    parts: dict[int, list[Answers]] = {block: [] for block in encoder.config.exits}
    with torch.no_grad():
        for batch in batches:
            ids, lengths = map(torch.from_numpy, pad_batch(batch))
            output = encoder(ids, lengths)
            for block, logits in zip(parts, output.logits, strict=True):
                attention = 1 - head_entropy(output.attention[block - 1], lengths).mean(dim=1)
                parts[block].append(Answers(logits.softmax(dim=1).numpy(), attention.numpy()))
    for hook in hooks:
        hook.remove()
    return {block: Answers.joined(found) for block, found in parts.items()}, ranges
