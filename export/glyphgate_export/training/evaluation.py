"""What the encoder does on rows that it is not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from glyphgate_export.model.encoder import Encoder, EncoderOutput, head_entropy
from glyphgate_export.training.dataset import Batch, Dataset


@dataclass(frozen=True)
class DevScore:
    accuracy: dict[str, float]
    """By the block after which the exit stands."""
    merit: float
    """The last exit's accuracy under the class weights. It picks the checkpoint to keep."""
    is_finite: bool


def score_dev(encoder: Encoder, dev: Dataset, label_weights: Tensor, rows: int) -> DevScore:
    parts = [
        (torch.stack(output.logits), part.labels)
        for batch in dev.by_length()
        for part, output in _read(encoder, batch, rows)
    ]
    logits = torch.cat([logits for logits, _ in parts], dim=1)
    labels = torch.cat([labels for _, labels in parts])
    right, weights = (logits.argmax(-1) == labels).double(), label_weights[labels].double()
    return DevScore(
        dict(zip(map(str, encoder.config.exits), right.mean(1).tolist(), strict=True)),
        float(right[-1] @ weights / weights.sum()),
        bool(logits.isfinite().all()),
    )


def mean_entropies(encoder: Encoder, batch: Batch, rows: int) -> list[list[float]]:
    """By block and head."""
    parts = [
        torch.stack([head_entropy(block, part.lengths) for block in output.attention], dim=1)
        for part, output in _read(encoder, batch, rows)
    ]
    return torch.cat(parts).mean(0).tolist()


@torch.no_grad()
def _read(encoder: Encoder, batch: Batch, rows: int) -> Iterator[tuple[Batch, EncoderOutput]]:
    device = next(encoder.eval().parameters()).device
    for start in range(0, len(batch), rows):
        part = batch.part(start, rows).to(device)
        yield part, encoder(part.ids, part.lengths)
