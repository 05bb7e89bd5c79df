"""Head-wise guidance: a loss that draws each head toward a pattern made by rule."""

import torch
from torch import Tensor

from glyphgate.text.normalize import code_points
from glyphgate.text.vocabulary import UNKNOWN, Vocabulary
from glyphgate_export.model import positions
from glyphgate_export.model.config import MASKED_SCORE, EncoderConfig
from glyphgate_export.training.optimizer import Schedule

PATTERNS = ("neighbours", "clause", "punctuation", "negation", "degree", "whole text")
MARKS = {
    "punctuation": ".!?,;:、",
    "negation": "不没沒无無非未别別勿否",
    "degree": "很太最挺超极極更真",
}
NEIGHBOUR_REACH = 2
# Spread over every token, so that no pattern asks a head to be blind to the rest.
EVEN_SHARE = 0.1
FIRST_WEIGHT, LAST_WEIGHT = 0.01, 0.05


def guidance_weight(schedule: Schedule, step: int) -> float:
    if step < schedule.warm_up:
        return 0.0
    return FIRST_WEIGHT + (LAST_WEIGHT - FIRST_WEIGHT) * schedule.progress(step)


class Guidance:
    def __init__(self, vocabulary: Vocabulary, config: EncoderConfig) -> None:
        self._config = config
        self._marks = torch.zeros(len(MARKS), len(vocabulary), dtype=torch.bool)
        for marked, characters in zip(self._marks, MARKS.values(), strict=True):
            marked[vocabulary.encode(code_points(characters)).tolist()] = True
        self._marks[:, UNKNOWN] = False

    def loss(self, attention: list[Tensor], ids: Tensor, lengths: Tensor) -> Tensor:
        """`[batch]`: KL(pattern ‖ attention), averaged over blocks, heads and real tokens."""
        patterns = self.patterns(ids, lengths)
        own_entropy = -torch.xlogy(patterns, patterns).sum(-1)
        real = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
        losses = []
        for block in attention:
            queries = slice(block.shape[2])
            crossed = -(patterns[:, :, queries] * block.clamp(min=1e-9).log()).sum(-1)
            divergence = (crossed - own_entropy[:, :, queries]).mean(1)
            losses.append((divergence * real[:, queries]).sum(1) / real[:, queries].sum(1))
        return torch.stack(losses).mean(0)

    def patterns(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """`[batch, head, query, key]`, in the order of `PATTERNS`. Each row sums to 1."""
        index = torch.arange(ids.shape[1], device=ids.device)
        punctuation, negation, degree = self._marks.to(ids.device)[:, ids.long()][:, :, None]
        clause = punctuation.cumsum(-1) - punctuation.long()  # a mark belongs to what it ends
        is_cls = (index == 0)[:, None]  # it has no place in the text, so all of it is near
        wanted = torch.broadcast_tensors(
            ((index[:, None] - index).abs() <= NEIGHBOUR_REACH) | is_cls,
            (clause.transpose(1, 2) == clause) | is_cls,
            punctuation,
            negation,
            degree,
            torch.ones_like(is_cls),
        )
        seen = positions.score_bias(self._config, lengths, len(index))[:, :1] > MASKED_SCORE / 2
        sought = _shares(torch.stack(wanted, dim=1) & seen)
        return _shares((1 - EVEN_SHARE) * sought + EVEN_SHARE * _shares(seen))


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.float().sum(-1, keepdim=True).clamp(min=1e-9)
