"""How the encoder tells positions apart: tables added to the input, or terms in the attention."""

import torch
from torch import Tensor

from glyphgate_export.model.config import MASKED_SCORE, EncoderConfig

BASE = 500.0


def coordinates(config: EncoderConfig, length: int) -> Tensor:
    """Each token's position: whole numbers, or fractions after interpolation."""
    step = (config.position_count - 1) / (config.max_length - 1)
    return torch.arange(length, dtype=torch.float32) * step


def frequencies(pairs: int) -> Tensor:
    return torch.pow(BASE, -torch.arange(pairs, dtype=torch.float32) / pairs)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[:, None] * frequencies(width // 2).to(positions.device)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def between_rows(table: Tensor, positions: Tensor) -> Tensor:
    """Rows of a learnt table at fractional positions; past its end, the last row."""
    positions = positions.clamp(max=len(table) - 1)
    below, above = positions.floor().long(), positions.ceil().long()
    share = (positions - below)[:, None]
    return table[below] * (1 - share) + table[above] * share


def rotate(heads: Tensor, positions: Tensor) -> Tensor:
    """RoPE on `[batch, head, token, size]`. The last channel of an odd size stays as it is."""
    pairs = heads.shape[-1] // 2
    angles = positions[: heads.shape[2], None] * frequencies(pairs).to(positions.device)
    cos, sin = angles.cos().to(heads.dtype), angles.sin().to(heads.dtype)
    first, second, odd = heads[..., :pairs], heads[..., pairs : 2 * pairs], heads[..., 2 * pairs :]
    return torch.cat([first * cos - second * sin, first * sin + second * cos, odd], dim=-1)


def alibi_slopes(config: EncoderConfig) -> Tensor:
    """Score lost per token of distance, for each head."""
    slopes = torch.pow(2.0, -8.0 * torch.arange(1, config.heads + 1) / config.heads)
    return slopes * coordinates(config, 2)[1]


def score_bias(config: EncoderConfig, lengths: Tensor, length: int) -> Tensor:
    """What is added to attention scores: the padding mask, the local window and ALiBi."""
    index = torch.arange(length, device=lengths.device)
    hidden = (index >= lengths[:, None])[:, None, None, :]
    if config.attention_window is None and config.positions != "alibi":
        return hidden * MASKED_SCORE
    # [CLS] is at no distance from anything: it has to see the whole window.
    distance = (index[:, None] - index).abs() * (index[:, None] > 0) * (index > 0)
    if config.attention_window is not None:
        hidden = hidden | (distance > config.attention_window)
    bias = hidden * MASKED_SCORE
    if config.positions == "alibi":
        bias = bias - alibi_slopes(config).to(lengths.device)[:, None, None] * distance
    return bias
