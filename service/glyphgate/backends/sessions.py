"""ONNX Runtime sessions over a bundle's graphs."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load

from glyphgate.backends.arena import shared_arena
from glyphgate.backends.cuda_runtime import CUDA, FATAL_ONLY, require_cuda_libraries
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import BundleError, DeviceError, OutOfMemory
from glyphgate.settings import Settings

CPU = "CPUExecutionProvider"
# Running out of memory has no exception type of its own.
_OUT_OF_MEMORY = re.compile(
    "is smaller than requested bytes|failed to allocate memory|out of memory|alloc_failed"
    "|allocation_failed|bad_alloc|bad allocation",
    re.IGNORECASE,
)

Arrays = dict[str, NDArray[Any]]


class Session:
    def __init__(
        self, graph: bytes, tensors: Mapping[str, NDArray[Any]], device: str, settings: Settings
    ) -> None:
        self._arena = arena = shared_arena(device, settings)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads_per_batch
        options.log_severity_level = FATAL_ONLY
        options.enable_mem_pattern = False  # it keeps a plan for every shape that it has seen
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.use_env_allocators", "1")
        if not arena.holds_weights:
            options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        # Handed over from memory: mapped from disk, they would change under a running model.
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in tensors.values()]
        options.add_external_initializers(list(tensors), values)
        provider = (CUDA, {"device_id": settings.device_id}) if device == "cuda" else CPU
        # A running batch may have all of the arena, and leave no room for the weights.
        with arena.turn if arena.holds_weights else nullcontext():
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=[provider], enable_fallback=False
            )
        if device == "cuda" and CUDA not in self._session.get_providers():
            raise DeviceError("ONNX Runtime could not start CUDA; run `glyphgate doctor`")
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._usual, self._shrinking = onnxruntime.RunOptions(), onnxruntime.RunOptions()
        self._usual.log_severity_level = self._shrinking.log_severity_level = FATAL_ONLY
        self._shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena.name)

    def run(self, inputs: Arrays, shrink: bool = False, skip: str = "") -> Arrays:
        """All outputs by name, but `skip`."""
        names = [name for name in self._outputs if name != skip]
        options = self._shrinking if shrink else self._usual
        try:
            with self._arena.turn:
                arrays = self._session.run(names, inputs, options)
        except Exception as error:
            if _is_out_of_memory(error):
                raise OutOfMemory("one window does not fit in the device's memory") from error
            raise
        return dict(zip(names, arrays, strict=True))


def open_sessions(
    bundle: Bundle, graphs: list[str], device: str, settings: Settings
) -> list[Session]:
    manifest = bundle.manifest
    files = {file for name in graphs for file in manifest.graph_weights.get(name, manifest.weights)}
    weights = {key: array for file in files for key, array in load(bundle.read(file)).items()}
    contents = {name: bundle.read(name) for name in manifest.tensors}
    sessions = []
    for name in graphs:
        try:
            tensors = {key: weights[key] for key in manifest.tensors[name]}
            sessions.append(Session(contents[name], tensors, device, settings))
        except DeviceError:
            raise
        except Exception as error:
            if device == "cuda":
                require_cuda_libraries()
            kind = DeviceError if device == "cuda" else BundleError
            cause = " ".join(str(error).split())[:400]
            if _is_out_of_memory(error):
                cause = "its weights do not fit in memory; " + (
                    "raise --arena-limit, which holds for all models together"
                    if settings.arena_limit
                    else "free some, or serve fewer models"
                )
            raise kind(f"{bundle.folder / name}: does not load on {device}: {cause}") from error
    return sessions


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))
