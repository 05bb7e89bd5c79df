"""The blocks and their classifiers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from glyphgate_export.model import positions
from glyphgate_export.model.config import NORM_EPSILON, EncoderConfig
from glyphgate_export.model.embedding import Embedding

NOISY_HEAD = 4  # the fifth
NOISY_HEAD_DROPOUT = 0.2


class EncoderOutput(NamedTuple):
    logits: list[Tensor]
    """`[batch, label]` for each of `config.exits`."""
    attention: list[Tensor]
    """`[batch, head, query, key]` for each block. The last block has the `[CLS]` query only."""


class Block(nn.Module):
    """Pre-LN attention and feed-forward."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        inner = config.heads * config.head_size
        self.attention_norm = nn.LayerNorm(config.width, eps=NORM_EPSILON)
        self.query = nn.Linear(config.width, inner)
        # A bias on keys shifts all of a query's scores alike, so softmax would cancel it.
        self.key = nn.Linear(config.width, inner, bias=False)
        self.value = nn.Linear(config.width, inner)
        self.output = nn.Linear(inner, config.width)
        self.feed_forward_norm = nn.LayerNorm(config.width, eps=NORM_EPSILON)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.contract = nn.Linear(config.feed_forward, config.width)
        nn.init.kaiming_normal_(self.expand.weight, nonlinearity="relu")
        nn.init.kaiming_normal_(self.contract.weight, nonlinearity="linear")
        with torch.no_grad():  # keeps the sum of all residual branches near the input's scale
            self.contract.weight /= math.sqrt(2 * config.blocks)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, hidden: Tensor, bias: Tensor, cls_only: bool, head_mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        rows = slice(0, 1) if cls_only else slice(None)
        normed = self.attention_norm(hidden)
        query = self._split(self.query(normed[:, rows])) * self.config.score_scale
        key, value = self._split(self.key(normed)), self._split(self.value(normed))
        if self.config.positions == "rope":
            at = positions.coordinates(self.config, hidden.shape[1]).to(hidden.device)
            query, key = positions.rotate(query, at), positions.rotate(key, at)
        attention = torch.softmax((query @ key.transpose(-1, -2)).float() + bias[:, :, rows], -1)
        heads = self._drop_noisy_head(attention.to(value.dtype) @ value)
        if head_mask is not None:
            heads = heads * head_mask[:, None, None]
        hidden = hidden[:, rows] + self.dropout(self.output(heads.transpose(1, 2).flatten(2)))
        expanded = functional.gelu(self.expand(self.feed_forward_norm(hidden)))
        return hidden + self.dropout(self.contract(expanded)), attention

    def _split(self, projected: Tensor) -> Tensor:
        batch, length, _ = projected.shape
        return projected.view(batch, length, self.config.heads, -1).transpose(1, 2)

    def _drop_noisy_head(self, heads: Tensor) -> Tensor:
        if not self.training or self.config.dropout == 0:
            return heads
        before, noisy, after = heads.tensor_split([NOISY_HEAD, NOISY_HEAD + 1], dim=1)
        return torch.cat([before, functional.dropout(noisy, NOISY_HEAD_DROPOUT), after], dim=1)


class Exit(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width, eps=NORM_EPSILON)
        self.classifier = nn.Linear(config.width, config.label_count)

    def forward(self, cls_row: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.norm(cls_row))
        return logits.float()


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = Embedding(config)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.exits = nn.ModuleDict({str(block): Exit(config) for block in config.exits})

    def forward(
        self,
        ids: Tensor,
        lengths: Tensor,
        head_mask: Tensor | None = None,
        first_exit_only: bool = False,
    ) -> EncoderOutput:
        """`ids` and `lengths` as `pad_batch` makes them; `head_mask` is `[block, head]`."""
        ids, lengths = ids.long(), lengths.long()
        hidden = self.embedding(ids, lengths)
        bias = positions.score_bias(self.config, lengths, ids.shape[1])
        output = EncoderOutput([], [])
        last = self.config.exits[0] if first_exit_only else self.config.blocks
        for depth, block in enumerate(list(self.blocks)[:last], start=1):
            mask = None if head_mask is None else head_mask[depth - 1]
            hidden, attention = block(hidden, bias, depth == last, mask)
            output.attention.append(attention)
            if str(depth) in self.exits:
                output.logits.append(self.exits[str(depth)](hidden[:, 0]))
        return output


def head_entropy(attention: Tensor, lengths: Tensor) -> Tensor:
    """`[batch, head]`: entropy of the `[CLS]` row over log(length); 1 is even, 0 is one token."""
    row = attention[:, :, 0]
    entropy = -(row * row.clamp(min=1e-12).log()).sum(-1)
    return entropy / lengths.clamp(min=2).float().log()[:, None]
