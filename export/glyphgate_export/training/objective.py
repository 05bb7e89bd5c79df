"""What training minimizes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from glyphgate.errors import TrainingError
from glyphgate_export.model.encoder import EncoderOutput
from glyphgate_export.training.data.corpus import Corpus, listed
from glyphgate_export.training.data.dataset import Batch
from glyphgate_export.training.options import TrainingOptions

EARLY_EXIT_WEIGHT = 0.5
WRONG_LABELS_SHARE = 0.1  # label smoothing: the right label's target is 0.9


def label_weights(corpus: Corpus, options: TrainingOptions) -> Tensor:
    """Scaled so that the average training row weighs 1, which keeps the gradient's size."""
    labels, counts = corpus.labels, Counter(label for row in corpus.learnt for label in row.labels)
    if unknown := sorted(set(options.class_weights) - set(labels)):
        raise TrainingError(f"--class-weight: {listed(unknown)} is not one of {listed(labels)}")
    rows = torch.tensor([counts[label] for label in labels], dtype=torch.float64)
    weights = rows.new_tensor([options.class_weights.get(label, 1.0) for label in labels])
    if options.balance:
        weights /= rows
    return (weights * rows.sum() / (weights @ rows)).float()


@torch.no_grad()
def start_at_base_rates(classifier: nn.Linear, corpus: Corpus) -> None:
    """Of several labels most do not hold, and a fresh model would spend its run to learn that."""
    if corpus.task.multi_label:
        counts = Counter(label for row in corpus.learnt for label in row.labels)
        shares = [(counts[label] + 1) / (len(corpus.learnt) + 2) for label in corpus.labels]
        classifier.bias.copy_(torch.tensor(shares).logit())


@dataclass
class Objective:
    label_weights: Tensor
    penalty: Callable[[EncoderOutput, Batch], Tensor | float]
    """What the kind of model adds to the loss."""

    def __call__(self, output: EncoderOutput, batch: Batch) -> tuple[Tensor, Tensor]:
        """The whole loss, and its part from the deepest exit that ran.

        Both are sums over rows, so that micro-batches add up to their batch.
        """
        loss = self._each_label if batch.labels.dim() == 2 else self._one_label
        *early, last = (loss(logits, batch) for logits in output.logits)
        whole = last + EARLY_EXIT_WEIGHT * sum(early) + self.penalty(output, batch)
        return whole, last.detach()

    def _one_label(self, logits: Tensor, batch: Batch) -> Tensor:
        count = len(self.label_weights)
        wanted = torch.full_like(logits, WRONG_LABELS_SHARE / (count - 1))
        wanted.scatter_(1, batch.labels[:, None], 1 - WRONG_LABELS_SHARE)
        losses = -(_as_taught(wanted, batch) * logits.log_softmax(1)).sum(1)
        return losses @ self.label_weights[batch.labels]

    def _each_label(self, logits: Tensor, batch: Batch) -> Tensor:
        wanted = _as_taught(batch.labels.float(), batch)
        return functional.binary_cross_entropy_with_logits(
            logits, wanted, pos_weight=self.label_weights, reduction="sum"
        )


def _as_taught(wanted: Tensor, batch: Batch) -> Tensor:
    if batch.soft is None:
        return wanted
    return torch.where(batch.soft.sum(1, keepdim=True) > 0, batch.soft, wanted)
