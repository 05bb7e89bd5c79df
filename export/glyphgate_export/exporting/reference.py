"""What PyTorch makes of some windows: the answers to match, and the ranges for int8."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from glyphgate.backends.backend import Floats
from glyphgate.bundle.task import Task
from glyphgate.text.tokenizer import TokenIds
from glyphgate.text.vocabulary import SPECIALS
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

    def agree(self, other: "Answers", task: Task) -> NDArray[np.bool_]:
        return task.right(task.choose(self.probabilities), task.choose(other.probabilities))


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
    encoder: Encoder, task: Task, batches: Sequence[list[TokenIds]]
) -> tuple[dict[int, Answers], Ranges]:
    """The answers by exit, and the range of each linear layer's input."""
    ranges: dict[str, tuple[float, float]] = {}

    def watch(name: str, value: torch.Tensor) -> None:
        lowest, highest = ranges.get(name, (0.0, 0.0))
        ranges[name] = min(lowest, float(value.min())), max(highest, float(value.max()))

    def watch_layer(layer: str, _: object, inputs: tuple[torch.Tensor], out: torch.Tensor) -> None:
        watch(layer, inputs[0])
        if layer.endswith(".query"):  # the graphs multiply `[CLS]`'s query by the key matrix
            keys = layer.removesuffix("query") + "key.transposed"
            watch(keys, out[:, 0] * encoder.config.score_scale)

    hooks = [
        module.register_forward_hook(partial(watch_layer, name))
        for name, module in quantized_layers(encoder).items()
    ]
    parts: dict[int, list[Answers]] = {block: [] for block in encoder.config.exits}
    with torch.no_grad():
        for batch in batches:
            ids, lengths = map(torch.from_numpy, SPECIALS.pad_batch(batch))
            output = encoder(ids, lengths)
            for block, logits in zip(parts, output.logits, strict=True):
                attention = 1 - head_entropy(output.attention[block - 1], lengths).mean(dim=1)
                parts[block].append(
                    Answers(task.activate(logits.numpy()).astype(np.float32), attention.numpy())
                )
    for hook in hooks:
        hook.remove()
    return {block: Answers.joined(found) for block, found in parts.items()}, ranges
