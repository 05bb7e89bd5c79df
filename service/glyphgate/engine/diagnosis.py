"""What this machine has for running a bundle, and how to get what it lacks."""

import platform
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import onnxruntime

from glyphgate import __version__
from glyphgate.backends import cuda
from glyphgate.backends.cuda_runtime import require_cuda_libraries, require_support
from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.backends.opening import NO_PACKED_GRAPH
from glyphgate.backends.packed_backend import PackedBackend
from glyphgate.backends.selftest import self_test
from glyphgate.bundle.loading import Bundle
from glyphgate.engine import cgroup
from glyphgate.errors import DeviceError, GlyphgateError
from glyphgate.settings import Settings


class Finding(NamedTuple):
    verdict: str
    """`ok`; `missing`, where the CPU or the padded graph still serves; or `FAILED`."""
    subject: str
    detail: str


def diagnose(
    folder: Path, settings: Settings, replay_texts: Callable[[Path], str]
) -> Iterator[Finding]:
    """`replay_texts` is the self-test of the steps around the model."""
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    yield Finding("ok", "glyphgate", f"{__version__}, {system}")
    limits = f"{cgroup.cpu_count()} cores, {cgroup.memory_limit() / 2**30:.1f} GiB"
    yield Finding("ok", "limits", limits)
    yield _check("runtime", _runtime)
    yield Finding("ok", "providers", ", ".join(onnxruntime.get_available_providers()))
    yield _check("self-test, text", lambda: replay_texts(folder))
    yield _check("self-test, cpu", lambda: _replay(folder, "cpu", settings))
    if settings.device == "cpu":
        return
    otherwise = "FAILED" if settings.device == "cuda" else "missing"
    needs = [
        _check("CUDA libraries", require_cuda_libraries, otherwise),
        _check("GPU", lambda: _gpu(settings.device_id), otherwise),
    ]
    yield from needs
    if all(need.verdict == "ok" for need in needs):
        yield _check("GPU memory", lambda: _gpu_memory(settings.device_id), "missing")
        yield _check("self-test, cuda", lambda: _replay(folder, "cuda", settings))
        yield _check("self-test, packed", lambda: _replay_packed(folder, settings), "missing")


def _check(subject: str, look: Callable[[], str], otherwise: str = "FAILED") -> Finding:
    try:
        return Finding("ok", subject, look())
    except GlyphgateError as error:
        return Finding(otherwise, subject, str(error))


def _runtime() -> str:
    packages = sorted(set(metadata.packages_distributions().get("onnxruntime", ["onnxruntime"])))
    if len(packages) > 1:
        raise DeviceError(
            f"{' and '.join(packages)} overwrite each other; uninstall both, then install one"
        )
    return f"{packages[0]} {onnxruntime.__version__}"


def _replay(folder: Path, device: str, settings: Settings) -> str:
    bundle = Bundle.open(folder)
    difference = self_test(OnnxBackend.open(bundle, device, settings), bundle, device)
    return f"{bundle.manifest.name} {bundle.version}, largest difference {difference:.1e}"


def _replay_packed(folder: Path, settings: Settings) -> str:
    if not (bundle := Bundle.open(folder)).manifest.packed:
        raise DeviceError(NO_PACKED_GRAPH)
    difference = self_test(PackedBackend(bundle, "cuda", settings), bundle, "cuda")
    return f"alone and in a mixed batch, largest difference {difference:.1e}"


def _gpu(device_id: int) -> str:
    gpu = cuda.find_gpu(device_id)
    require_support(gpu)
    return (
        f"{gpu.name}, {gpu.uuid}, compute capability {gpu.capability / 10}, "
        f"driver for CUDA {gpu.cuda_version}"
    )


def _gpu_memory(device_id: int) -> str:
    try:
        return f"{cuda.memory_share(device_id):.0%} in use"
    except Exception as error:
        raise DeviceError(
            f"NVML cannot read it ({error}), so batches will not grow past the usual size; in a "
            "container, add `utility` to NVIDIA_DRIVER_CAPABILITIES"
        ) from error
