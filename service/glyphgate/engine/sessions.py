"""ONNX Runtime sessions over a bundle's graphs."""

import contextlib
import io
import re
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load

from glyphgate.bundle import Bundle
from glyphgate.errors import BundleError, DeviceError, OutOfMemory
from glyphgate.settings import Settings

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Running out of memory has no exception type of its own.
_OUT_OF_MEMORY = re.compile(
    "is smaller than requested bytes|failed to allocate memory|out of memory|alloc_failed"
    "|allocation_failed|bad_alloc|bad allocation",
    re.IGNORECASE,
)
_SAME_AS_REQUESTED = 1
_ERRORS_ONLY, _FATAL_ONLY = 3, 4
_arena_is_shared = threading.Lock()

Arrays = dict[str, NDArray[Any]]


class Session:
    def __init__(
        self, graph: bytes, tensors: Mapping[str, NDArray[Any]], device: str, settings: Settings
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads_per_batch
        options.log_severity_level = _ERRORS_ONLY
        options.enable_mem_pattern = False  # it keeps a plan for every shape that it has seen
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Keeps the weights out of the arena, which can then shrink to nothing.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        # Handed over from memory: mapped from disk, they would change under a running model.
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in tensors.values()]
        options.add_external_initializers(list(tensors), values)
        provider: str | tuple[str, dict[str, Any]] = CPU
        if device == "cuda":
            load_cuda_libraries()
            provider = CUDA, cuda_options(settings)
        else:
            _share_cpu_arena(settings.arena_limit)
            options.add_session_config_entry("session.use_env_allocators", "1")
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=[provider], enable_fallback=False
        )
        if device == "cuda" and CUDA not in self._session.get_providers():
            raise DeviceError(
                "ONNX Runtime could not load CUDA and cuDNN; in a clone, run "
                'pip install ".[gpu]", then `glyphgate doctor`'
            )
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._usual, self._shrinking = onnxruntime.RunOptions(), onnxruntime.RunOptions()
        self._usual.log_severity_level = self._shrinking.log_severity_level = _FATAL_ONLY
        arena = f"gpu:{settings.device_id}" if device == "cuda" else "cpu:0"
        self._shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)

    def run(self, inputs: Arrays, shrink: bool = False, skip: str = "") -> Arrays:
        """All outputs by name, but `skip`."""
        names = [name for name in self._outputs if name != skip]
        try:
            arrays = self._session.run(names, inputs, self._shrinking if shrink else self._usual)
        except Exception as error:
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
                raise OutOfMemory("one window does not fit in the device's memory") from error
            raise
        return dict(zip(names, arrays, strict=True))


def open_sessions(
    bundle: Bundle, graphs: list[str], device: str, settings: Settings
) -> list[Session]:
    weights: Arrays = {}
    for name in bundle.manifest.weights:
        weights |= load(bundle.read(name))
    contents = {name: bundle.read(name) for name in bundle.manifest.tensors}
    sessions = []
    for name in graphs:
        try:
            tensors = {key: weights[key] for key in bundle.manifest.tensors[name]}
            sessions.append(Session(contents[name], tensors, device, settings))
        except DeviceError:
            raise
        except Exception as error:
            kind = DeviceError if device == "cuda" else BundleError
            cause = " ".join(str(error).split())[:400]
            raise kind(f"{bundle.folder / name}: does not load on {device}: {cause}") from error
    return sessions


def cuda_options(settings: Settings) -> dict[str, Any]:
    # The default strategy doubles the arena, which would read as memory pressure.
    options = {"device_id": settings.device_id, "arena_extend_strategy": "kSameAsRequested"}
    return options | ({"gpu_mem_limit": int(settings.arena_limit)} if settings.arena_limit else {})


@cache
def load_cuda_libraries() -> None:
    """Finds those that the `gpu` extra installed, which are on no library path."""
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError(
            "this ONNX Runtime has no CUDA provider; uninstall onnxruntime, then in a clone run "
            'pip install ".[gpu]"'
        )
    # It prints what it misses; the session then fails with a message of ours.
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()


def _share_cpu_arena(limit: int | None) -> None:
    """One arena for all stages and models, so that any run can shrink it and one cap holds.

    It can only be registered for the whole process, so the first classifier's cap stands.
    """
    if not _arena_is_shared.acquire(blocking=False):
        return
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    cap = {"max_mem": int(limit), "arena_extend_strategy": _SAME_AS_REQUESTED} if limit else {}
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg(cap))
