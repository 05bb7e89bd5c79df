"""ONNX Runtime sessions over a bundle's graphs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load

from glyphgate.backends.arena import shared_arena
from glyphgate.backends.cuda_runtime import CUDA, FATAL_ONLY, require_cuda_libraries
from glyphgate.backends.gil import SHORT_SWITCH_INTERVAL
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import BundleError, DeviceError, OutOfMemory
from glyphgate.settings import Settings

CPU = "CPUExecutionProvider"
# Running out of memory has no exception type of its own. Its words change between releases, so
# CUDA's and cuBLAS's codes for it count too.
_OUT_OF_MEMORY = re.compile(
    "is smaller than requested bytes|failed to allocate memory|out of memory|bad[ _]alloc"
    "|alloc(ation)?[ _]failed|CUDA failure 2:|CUBLAS failure 3:",
    re.IGNORECASE,
)
# Attention kernels, as bits of `sdpa_kernel`. cuDNN's (8) is left out, since it takes about 57 ms
# to plan each new shape. The packed graph also does without TensorRT's, which takes only some
# lengths, so that the kernel which passed the self-test serves every batch.
_FLASH, _EFFICIENT, _TENSORRT, _UNFUSED = 1, 2, 4, 16
PADDED_OPTIONS = {
    "sdpa_kernel": _FLASH | _EFFICIENT | _TENSORRT | _UNFUSED,
    "enable_skip_layer_norm_strict_mode": 1,  # or ONNX Runtime 1.23 sums squares in fp16
}
PACKED_OPTIONS = PADDED_OPTIONS | {"sdpa_kernel": _FLASH | _EFFICIENT | _UNFUSED}

Arrays = dict[str, NDArray[Any]]


class Session:
    def __init__(
        self,
        graph: bytes,
        tensors: Mapping[str, NDArray[Any]],
        device: str,
        settings: Settings,
        cuda_options: Mapping[str, int],
    ) -> None:
        self._device = device, settings.device_id if device == "cuda" else 0
        self._arena = arena = shared_arena(device, settings)
        self._switching = SHORT_SWITCH_INTERVAL if device == "cuda" else nullcontext()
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
        provider = (
            (CUDA, {"device_id": settings.device_id, **cuda_options}) if device == "cuda" else CPU
        )
        # A running batch may have all of the arena, and leave no room for the weights.
        with arena.turn if arena.holds_weights else nullcontext():
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=[provider], enable_fallback=False
            )
        if device == "cuda" and CUDA not in self._session.get_providers():
            raise DeviceError("ONNX Runtime could not start CUDA; run `glyphgate doctor`")
        self.inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._usual, self._shrinking = onnxruntime.RunOptions(), onnxruntime.RunOptions()
        self._usual.log_severity_level = self._shrinking.log_severity_level = FATAL_ONLY
        self._shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena.name)

    def run(self, inputs: Arrays, shrink: bool = False, skip: str = "") -> Arrays:
        """All outputs by name, but `skip`."""
        names = [name for name in self._outputs if name != skip]
        with self._running():
            arrays = self._session.run(names, inputs, self._shrinking if shrink else self._usual)
        return dict(zip(names, arrays, strict=True))

    @contextmanager
    def outputs_on_device(self, inputs: Arrays) -> Iterator[dict[str, Any]]:
        """All outputs by name, as OrtValues. Until the block ends, no other thread has a turn."""
        binding, outputs = self._session.io_binding(), dict[str, Any]()
        with self._running():
            try:
                for name, array in inputs.items():
                    binding.bind_cpu_input(name, array)
                for name in self._outputs:
                    binding.bind_output(name, *self._device)
                self._session.run_with_iobinding(binding, self._usual)
                outputs.update(zip(self._outputs, binding.get_outputs(), strict=True))
                yield outputs
            finally:
                outputs.clear()
                binding.clear_binding_inputs()
                binding.clear_binding_outputs()

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with self._switching, self._arena.turn:
                yield
        except Exception as error:
            if _is_out_of_memory(error):
                raise OutOfMemory("one window does not fit in the device's memory") from error
            raise


def open_sessions(
    bundle: Bundle,
    graphs: list[str],
    device: str,
    settings: Settings,
    cuda_options: Mapping[str, int] = PADDED_OPTIONS,
) -> list[Session]:
    manifest = bundle.manifest
    files = {file for name in graphs for file in manifest.graph_weights.get(name, manifest.weights)}
    weights = {key: array for file in files for key, array in load(bundle.read(file)).items()}
    contents = {name: bundle.read(name) for name in manifest.tensors}
    sessions = []
    for name in graphs:
        try:
            tensors = {key: weights[key] for key in manifest.tensors[name]}
            sessions.append(Session(contents[name], tensors, device, settings, cuda_options))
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
