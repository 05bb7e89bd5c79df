"""The time that `fit` has left, and what each kind of work costs of it on this machine."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, PositiveFloat, ValidationError

from glyphgate_export.training.hardware import fastest_precision, pick_device

WINDOW = 512
_WIDTH, _TRIES = 768, 20
_FP32_SHARE = 0.2
"""Of a layer's time on a CPU: attention, norms and casts, which narrow products do not speed up."""


class Speed(BaseModel):
    """In floating-point operations a second."""

    format_version: Literal[1] = 1
    machine: str
    cpu: PositiveFloat
    device: PositiveFloat
    """Of whatever runs a pretrained model, in its fastest precision: a GPU, or the CPU again."""
    has_gpu: bool

    @classmethod
    def kept_in(cls, path: Path) -> "Speed":
        """Measured once, so that a repeated command makes the same choices and can go on."""
        device = pick_device("auto")
        machine, has_gpu = f"{device.type}, {torch.get_num_threads()} threads", device.type != "cpu"
        with suppress(OSError, ValidationError):
            if (kept := cls.model_validate_json(path.read_bytes())).machine == machine:
                return kept
        cpu = _measure(torch.device("cpu"), torch.float32)
        precision = fastest_precision(device)
        own = cpu if precision == torch.float32 else _measure(device, precision)
        if not has_gpu:
            own = 1 / (_FP32_SHARE / cpu + (1 - _FP32_SHARE) / own)
        speed = cls(machine=machine, cpu=cpu, device=own, has_gpu=has_gpu)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(speed.model_dump_json(), encoding="utf-8")
        return speed


@dataclass
class Budget:
    """Each step takes its estimate, not its real time, so a repeated command chooses the same."""

    speed: Speed
    minutes: float
    spent: float = 30.0  # on imports, the gate and the files

    @property
    def left(self) -> float:
        return 60 * self.minutes - self.spent

    def seconds(self, on_cpu: float = 0, on_device: float = 0) -> float:
        """For so many operations."""
        return on_cpu / self.speed.cpu + on_device / self.speed.device


def tokens(texts: Iterable[str], window: int = WINDOW) -> int:
    return sum(min(len(text), window) + 2 for text in texts)


def _measure(device: torch.device, precision: torch.dtype) -> float:
    matrix, seconds = torch.ones(_WIDTH, _WIDTH, device=device, dtype=precision), []
    for _ in range(_TRIES):
        began = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        seconds.append(time.perf_counter() - began)
    return 2 * _WIDTH**3 / min(seconds)
