"""What the installed ONNX Runtime needs of a driver and a GPU, and its CUDA libraries."""

import contextlib
import ctypes
import io
import mmap
import struct
import sys
from functools import cache
from pathlib import Path

import onnxruntime

from glyphgate.backends.cuda import Gpu
from glyphgate.errors import DeviceError

CUDA = "CUDAExecutionProvider"
CUDA_MAJOR = int(str(getattr(onnxruntime, "cuda_version", "") or "0").partition(".")[0])
_INSTALL = 'in a clone, run pip install ".[gpu]"'
# ONNX Runtime logs coloured lines straight to standard error. What matters, it also raises.
FATAL_ONLY = 4
GPUS = {
    60: "P100",
    70: "V100",
    75: "T4",
    80: "A100",
    86: "A10",
    89: "L4",
    90: "H100",
    100: "B200",
    120: "RTX 5090",
}
"""A well-known GPU of each compute capability; 86 is 8.6."""
_FIRST_DRIVER = {12: 525, 13: 580}
_USE_CUDA_12 = (
    "take the runtime for CUDA 12: build the image with --build-arg CUDA=12, or in a clone run "
    'pip install -c constraints/cuda12.txt ".[gpu]"'
)
_FATBIN_MAGIC = bytes.fromhex("50ed55ba01001000")
_FATBIN, _ENTRY = struct.Struct("<8xQ"), struct.Struct("<H2xIQ12xI")
_PTX = 1


@cache
def _kernel_targets() -> set[tuple[int, bool]]:
    """Each compute capability that the CUDA provider has code for, and whether that code is PTX.

    They are read from its fat binaries, since each release and each platform has its own.
    """
    targets = set()
    for path in Path(onnxruntime.__file__).parent.glob("capi/*onnxruntime_providers_cuda.*"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            end = 0
            while (start := data.find(_FATBIN_MAGIC, end)) >= 0:
                entry = start + _FATBIN.size
                end = entry + _FATBIN.unpack_from(data, start)[0]
                while entry + _ENTRY.size <= end <= len(data):
                    kind, header, size, capability = _ENTRY.unpack_from(data, entry)
                    targets.add((capability, kind == _PTX))
                    entry += max(header + size, _ENTRY.size)
    return targets


def has_kernels(capability: int) -> bool:
    """Machine code also runs on later minor versions, and PTX on any later GPU."""
    return any(
        built <= capability and (is_ptx or built // 10 == capability // 10)
        for built, is_ptx in _kernel_targets()
    )


def require_support(gpu: Gpu) -> None:
    """ONNX Runtime's own errors for an old driver or an unknown GPU do not say how to fix them."""
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    other_build = f", or {_USE_CUDA_12}" if CUDA_MAJOR > 12 else ""
    if _kernel_targets() and not has_kernels(gpu.capability):
        known = [f"{GPUS[each]} ({each / 10})" for each in GPUS if has_kernels(each)]
        raise DeviceError(
            f"{gpu.name} has compute capability {gpu.capability / 10}, for which {runtime} has no "
            f"kernels; use a GPU such as {', '.join(known)}{other_build}"
        )
    if (driver_major := int(gpu.cuda_version.partition(".")[0])) < CUDA_MAJOR:
        first = f" to {_FIRST_DRIVER[CUDA_MAJOR]} or later" if CUDA_MAJOR in _FIRST_DRIVER else ""
        raise DeviceError(
            f"the driver of {gpu.name} runs CUDA {gpu.cuda_version} at most, and {runtime} needs "
            f"{CUDA_MAJOR}; upgrade the driver{first}{other_build if driver_major >= 12 else ''}"
        )


@cache
def load_cuda_libraries() -> None:
    """Finds those that the `gpu` extra installed, which are on no library path."""
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError(
            f"this ONNX Runtime has no CUDA provider; uninstall onnxruntime, then {_INSTALL}"
        )
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    # It prints the missing ones, for which `require_cuda_libraries` has a better message.
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()


def require_cuda_libraries() -> str:
    """Returns the libraries' names, or raises an error that lists the missing ones."""
    load_cuda_libraries()
    wanted = dict.fromkeys(["cudart", "cublas", "cublasLt"], CUDA_MAJOR) | {"cudnn": 9}
    pattern = "{}64_{}.dll" if sys.platform == "win32" else "lib{}.so.{}"
    files = [pattern.format(name, version) for name, version in wanted.items()]
    if lacking := [file for file in files if not _loads(file)]:
        raise DeviceError(f"no {', '.join(lacking)}; {_INSTALL}")
    return ", ".join(files)


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
