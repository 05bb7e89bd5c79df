"""Compiles `lstm.cu` with NVRTC, which needs no CUDA toolkit, and launches it on the driver."""

import ctypes
import sys
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from glyphgate.backends import cuda
from glyphgate.backends.cuda_runtime import CUDA_MAJOR
from glyphgate.errors import DeviceError

SOURCE = Path(__file__).with_name("lstm.cu")
ARGUMENTS = "gates", "recurrence", "device_starts"
_RETURN_AT_ONCE = {"cuCtxSetCurrent", "cuLaunchKernel"}
_BUILTINS, NVRTC = (
    (f"nvrtc-builtins64_{CUDA_MAJOR}?.dll", f"nvrtc64_{CUDA_MAJOR}0_0.dll")
    if sys.platform == "win32"
    else (f"libnvrtc-builtins.so.{CUDA_MAJOR}.*", f"libnvrtc.so.{CUDA_MAJOR}")
)


class LstmKernel:
    def __init__(self, device_id: int, size: int) -> None:
        binary = compile_kernel(size, cuda.find_gpu(device_id).capability)
        self._driver, self._threads = ctypes.CDLL(cuda.DRIVER_LIBRARY), 4 * size
        # Calls through this one keep the GIL. Getting it back can take longer than a whole batch.
        self._prompt_driver = ctypes.PyDLL(cuda.DRIVER_LIBRARY)
        self._context, self._function = c_void_p(), c_void_p()
        device, module = c_int(), c_void_p()
        self._call("cuDeviceGet", byref(device), device_id)
        # ONNX Runtime works in the primary context, so its pointers are valid there.
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuModuleLoadData", byref(module), binary)
        self._call("cuModuleGetFunction", byref(self._function), module, b"lstm")

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Takes `ARGUMENTS` as OrtValues on the GPU, and returns `gates` with the states in it."""
        pointers = [c_void_p(values[name].data_ptr()) for name in ARGUMENTS]
        arguments = (c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
        grid, block = (values["device_starts"].shape()[0] - 1, 2, 1), (self._threads, 1, 1)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuLaunchKernel", self._function, *grid, *block, 0, None, arguments, None)
        # That was the default stream, for which ONNX Runtime's own streams do not wait.
        self._call("cuStreamSynchronize", None)
        return values["gates"]

    def _call(self, function: str, *arguments: object) -> None:
        driver = self._prompt_driver if function in _RETURN_AT_ONCE else self._driver
        if status := getattr(driver, function)(*arguments):
            meaning = c_char_p()
            self._driver.cuGetErrorString(status, byref(meaning))
            cause = (meaning.value or b"unknown").decode()
            raise DeviceError(f"the LSTM kernel: {function} gave CUDA error {status} ({cause})")


load_kernel = cache(LstmKernel)
"""A module is never unloaded, so models and their reloads share one."""


def compile_kernel(size: int, capability: int) -> bytes:
    """Machine code, since a driver that is older than NVRTC would refuse its PTX."""
    nvrtc, program, length = load_nvrtc(), c_void_p(), c_size_t()
    options = f"--gpu-architecture=sm_{capability}".encode(), f"-DSIZE={size}".encode()
    nvrtc.nvrtcCreateProgram(byref(program), SOURCE.read_bytes(), b"lstm.cu", 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*options))
    result = "ProgramLog" if status else "CUBIN"
    getattr(nvrtc, f"nvrtcGet{result}Size")(program, byref(length))
    content = ctypes.create_string_buffer(length.value)
    getattr(nvrtc, f"nvrtcGet{result}")(program, content)
    nvrtc.nvrtcDestroyProgram(byref(program))
    if status:
        log = " ".join(content.value.decode(errors="replace").split())
        raise DeviceError(f"NVRTC cannot compile the LSTM kernel (error {status}): {log}")
    return content.raw


def load_nvrtc() -> ctypes.CDLL:
    """NVIDIA's wheels are on no library path, and NVRTC 13 does not find its own builtins there."""
    wheels = getattr(find_spec("nvidia"), "submodule_search_locations", [])
    try:
        for name in (_BUILTINS, NVRTC):
            for path in (path for folder in wheels for path in Path(folder).rglob(name)):
                ctypes.CDLL(str(path))
        return ctypes.CDLL(NVRTC)
    except OSError as error:
        raise DeviceError(f'no {NVRTC} ({error}); in a clone, run pip install ".[gpu]"') from error
