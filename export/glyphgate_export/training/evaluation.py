"""What a model does on rows that it is not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import Normalization, TextBatch
from glyphgate_export.model.encoder import head_entropy
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.data.dataset import Batch, Dataset
from glyphgate_export.training.trainee import Read


@dataclass(frozen=True)
class DevScore:
    accuracy: dict[str, float]
    """By the block after which the exit stands."""
    merit: float
    """The last exit's accuracy under the class weights. It picks the checkpoint to keep."""
    is_finite: bool


def score_dev(read: Read, exits: Sequence[int], dev: Dataset, label_weights: Tensor) -> DevScore:
    parts = [
        (torch.stack(output.logits), part.labels)
        for batch in dev.by_length()
        for part, output in read(batch)
    ]
    logits = torch.cat([logits for logits, _ in parts], dim=1)
    labels = torch.cat([labels for _, labels in parts])
    task, truth = dev.task, labels.cpu().numpy()
    chosen = [task.choose(task.activate(own)) for own in logits.cpu().numpy()]
    right = np.array([task.right(own, truth) for own in chosen])
    members = task.members(truth)
    weights = np.where(members.any(1), (members * label_weights.cpu().numpy()).max(1), 1).astype(
        float
    )
    return DevScore(
        dict(zip(map(str, exits), right.mean(1).tolist(), strict=True)),
        float(right[-1] @ weights / weights.sum()),
        bool(logits.isfinite().all()),
    )


def mean_entropies(read: Read, batch: Batch) -> list[list[float]]:
    """By block and head. Empty for a model that does not show its attention."""
    parts = [
        torch.stack([head_entropy(block, part.lengths) for block in output.attention], dim=1)
        for part, output in read(batch)
        if output.attention
    ]
    return torch.cat(parts).mean(0).tolist() if parts else []


def lexicon_accuracy(path: Path, corpus: Corpus, normalization: Normalization) -> float:
    task = corpus.task
    lexicon = Lexicon.load(path, task, normalization)
    texts = TextBatch([row.text for row in corpus.dev], normalization)
    chosen = task.choose(task.activate(lexicon.find(texts.points).scores))
    return float(task.right(chosen, task.truth([row.labels for row in corpus.dev], str)).mean())
