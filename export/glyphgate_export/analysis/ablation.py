"""Switches off each attention head in turn, and measures what the last classifier loses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from glyphgate.errors import DataError
from glyphgate.files import Example
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.model import positions
from glyphgate_export.model.encoder import Encoder, head_entropy
from glyphgate_export.training.data.corpus import check_known
from glyphgate_export.training.data.dataset import Batch, Dataset

BATCH_ROWS = 16


@dataclass(frozen=True)
class HeadEffect:
    accuracy_lost: float
    """Below zero where the model does better without the head."""
    labels_changed: float
    entropy: float
    """Of the `[CLS]` row with every head on: 1 is even, 0 is one token."""


@dataclass(frozen=True)
class Ablation:
    rows: int
    accuracy: float
    blocks: list[list[HeadEffect]]


def ablate_heads(
    model: Checkpoint,
    examples: Sequence[Example],
    device: torch.device,
    advance: Callable[[int], None] = lambda rows: None,
) -> Ablation:
    if not examples:
        raise DataError("the data has no rows; give a file with labelled rows")
    if model.task.multi_label:
        raise DataError("ablate takes a model that gives each text one label")
    check_known(examples, model.labels, "the data has labels that the model does not know")
    encoder = model.encoder.to(device).eval()
    config = encoder.config
    right, done = 0, 0
    sums = torch.zeros(config.blocks, config.heads, 3, dtype=torch.float64)
    data = Dataset(examples, model.vocabulary, model.task, config.max_length)
    for batch in data.by_length(BATCH_ROWS):
        whole, without, entropy = _predict(encoder, batch.to(device))
        is_right = (whole == batch.labels).double()
        lost = is_right - (without == batch.labels).double()
        sums += torch.stack([lost, (without != whole).double(), entropy.double()], dim=2).sum(-1)
        right, done = right + int(is_right.sum()), done + len(batch)
        advance(done)
    blocks = [[HeadEffect(*head) for head in block] for block in (sums / done).tolist()]
    return Ablation(done, right / done, blocks)


@torch.no_grad()
def _predict(encoder: Encoder, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's label; then by `[block, head, row]`, its label without the head, and the entropy.

    The blocks before a head do not depend on it, and running them once halves the work.
    """
    config, lengths = encoder.config, batch.lengths.long()
    bias = positions.score_bias(config, lengths, batch.ids.shape[1])

    def labels_from(hidden: Tensor, start: int, mask: Tensor | None) -> Tensor:
        for depth in range(start, config.blocks):
            is_last = depth == config.blocks - 1
            hidden, _ = encoder.blocks[depth](
                hidden, bias, is_last, mask if depth == start else None
            )
        logits: Tensor = encoder.exits[str(config.blocks)](hidden[:, 0])
        return logits.argmax(-1).cpu()

    hidden = encoder.embedding(batch.ids.long(), lengths)
    masks = 1 - torch.eye(config.heads, device=hidden.device)
    without, entropies = [], []
    for depth, block in enumerate(encoder.blocks):
        without.append(torch.stack([labels_from(hidden, depth, mask) for mask in masks]))
        hidden, attention = block(hidden, bias, depth == config.blocks - 1, None)
        entropies.append(head_entropy(attention, lengths).T.cpu())
    return labels_from(hidden, config.blocks, None), torch.stack(without), torch.stack(entropies)
