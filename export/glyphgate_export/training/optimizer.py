"""AdamW, its schedule, and the precision that the hardware offers."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from glyphgate.errors import DeviceError

WEIGHT_DECAY = 0.01
LONGEST_WARM_UP = 2000


@dataclass(frozen=True)
class Schedule:
    """Linear warm-up, then a cosine down to zero."""

    peak: float
    steps: int

    @property
    def warm_up(self) -> int:
        return max(1, min(LONGEST_WARM_UP, self.steps // 10))

    def rate(self, step: int) -> float:
        if step < self.warm_up:
            return self.peak * (step + 1) / self.warm_up
        progress = (step - self.warm_up) / (self.steps - self.warm_up)
        return self.peak * (1 + math.cos(math.pi * progress)) / 2


def make_optimizer(model: nn.Module) -> torch.optim.AdamW:
    parameters = list(model.parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in parameters if p.dim() <= 1], "weight_decay": 0.0},  # biases, norms
    ]
    options: dict[str, Any] = {}
    if "fused" in inspect.signature(torch.optim.AdamW).parameters and torch.__version__ >= "2.4":
        options["fused"] = True
    return torch.optim.AdamW(groups, **options)


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceError(
            "--device cuda: PyTorch sees no GPU; install a CUDA build of torch, or use --device cpu"
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without native instructions bfloat16 is emulated, and slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())
