"""The device that trains: which it is, the precision that it offers, and how full it is."""

from contextlib import AbstractContextManager, nullcontext

import torch

from glyphgate.engine.memory import MemoryGauge
from glyphgate.errors import DeviceError

# PyTorch 1.12 has no exception type for this, and later releases have one for CUDA only.
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")


def pick_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise DeviceError("--device: give auto, cpu or cuda")
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceError(
            "--device cuda: PyTorch sees no GPU; install a CUDA build of torch, or use --device cpu"
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fastest_precision(device: torch.device) -> torch.dtype:
    """Without native instructions bfloat16 is emulated, and slower than fp32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
        return torch.bfloat16 if has_bfloat16 else torch.float16
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> AbstractContextManager[object]:
    if precision == torch.float32:
        return nullcontext()
    return torch.autocast(device.type, precision)


def loss_scaler(device: torch.device, precision: torch.dtype) -> "torch.amp.GradScaler":
    """Keeps fp16's small gradients from rounding to zero. In other precisions it does nothing."""
    enabled = precision == torch.float16
    if torch.__version__ < "2.3":
        return torch.cuda.amp.GradScaler(enabled=enabled)
    return torch.amp.GradScaler(device.type, enabled=enabled)


def memory_gauge(device: torch.device, limit: int | None) -> MemoryGauge:
    if device.type == "cpu":
        return MemoryGauge.of_process(limit)

    def share() -> float:
        free, total = torch.cuda.mem_get_info()
        # What PyTorch only caches is free to it, though the driver counts it as taken.
        cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return float(total - free - cached) / float(limit or total)

    return MemoryGauge(share)


def is_out_of_memory(error: RuntimeError) -> bool:
    return any(phrase in str(error) for phrase in _OUT_OF_MEMORY)
