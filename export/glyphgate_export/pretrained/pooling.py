"""The mean over a text's tokens, as one more layer of the encoder.

A classifier's head reads the first token alone, and unless the encoder is tuned, that token says
much less about the text than the mean does. A layer whose attention is even hands the mean to the
first token. The result is an ordinary checkpoint, which transformers and our graphs both run.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from glyphgate_export.pretrained.loading import Pretrained

# The layer adds the first token's own state to this many times the mean. fp16 has room for it.
_GAIN = 32.0


def can_pool(config: Any) -> bool:
    """ALBERT's layers share their weights, and DistilBERT's have other parts."""
    return config.model_type not in ("albert", "distilbert")


def pooled(states: Tensor, lengths: Tensor) -> Tensor:
    """What that layer will give the head, from the states that it gets."""
    is_real = torch.arange(states.shape[1], device=states.device) < lengths[:, None]
    mean = (states.float() * is_real[:, :, None]).sum(1) / lengths[:, None]
    return functional.layer_norm(states[:, 0].float() + _GAIN * mean, mean.shape[1:])


@torch.no_grad()
def add_pooling_layer(loaded: Pretrained) -> None:
    layer = deepcopy(loaded.blocks[-1])
    for weight in layer.parameters():
        weight.zero_()
    layer.attention.self.value.weight.fill_diagonal_(1)
    layer.attention.output.dense.weight.fill_diagonal_(_GAIN)
    layer.attention.output.LayerNorm.weight.fill_(1)
    layer.output.LayerNorm.weight.fill_(1)
    loaded.model.base_model.encoder.layer.append(layer)
    loaded.model.config.num_hidden_layers += 1
