"""ONNX Runtime's working memory: one arena on each device, for all stages and models."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import onnxruntime
from onnxruntime import OrtArenaCfg

from glyphgate.backends import cuda
from glyphgate.backends.cuda_runtime import CUDA, load_cuda_libraries, require_support
from glyphgate.settings import Settings

_POWERS_OF_TWO, _SAME_AS_REQUESTED = 0, 1
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Arena:
    name: str
    turn: AbstractContextManager[object]
    """Held during a run. On a GPU runs take turns, as each at once would need its own memory."""
    holds_weights: bool = False
    """Otherwise the weights are allocated outside the arena, which can then shrink to nothing."""


_arenas: dict[str, Arena] = {}
_registering = threading.Lock()


def shared_arena(device: str, settings: Settings) -> Arena:
    """An arena can only be registered for the whole process, so the first caller's limit stands."""
    name = f"gpu:{settings.device_id}" if device == "cuda" else "cpu:0"
    with _registering:
        if name not in _arenas:
            _arenas[name] = _register(name, settings.device_id, int(settings.arena_limit or 0))
        return _arenas[name]


def _register(name: str, device_id: int, limit: int) -> Arena:
    if name.startswith("cpu"):
        options = {"max_mem": limit, "arena_extend_strategy": _SAME_AS_REQUESTED} if limit else {}
        onnxruntime.create_and_register_allocator(_memory("Cpu", 0), OrtArenaCfg(options))
        return Arena(name, nullcontext())
    require_support(cuda.find_gpu(device_id))
    load_cuda_libraries()
    # Regions of just the size requested are too small for the next larger batch, and pile up.
    config = OrtArenaCfg({"max_mem": limit or _NO_LIMIT, "arena_extend_strategy": _POWERS_OF_TWO})
    onnxruntime.create_and_register_allocator_v2(CUDA, _memory("Cuda", device_id), {}, config)
    # Weights beside the arena count against its limit, but are never refused. Once they take the
    # total past it, ONNX Runtime's sum of what is left wraps round to no limit.
    return Arena(name, threading.RLock(), holds_weights=bool(limit))


def _memory(kind: str, device_id: int) -> object:
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    return onnxruntime.OrtMemoryInfo(kind, arena, device_id, onnxruntime.OrtMemType.DEFAULT)
