"""Finds the GPU through NVIDIA's driver, and reads its memory through NVML."""

import ctypes
import sys
import uuid
from dataclasses import dataclass
from functools import cache

import pynvml

from glyphgate.errors import DeviceError

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_EXPOSE_GPU = "in a container, run with `--gpus all` or request nvidia.com/gpu"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str
    cuda_version: str
    """The newest CUDA that the driver runs."""
    capability: int
    """The compute capability; 86 is 8.6."""


def find_gpu(device_id: int) -> Gpu:
    """`device_id` counts as CUDA does, after `CUDA_VISIBLE_DEVICES`. NVML counts otherwise."""
    try:
        driver = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        raise DeviceError(
            f"no NVIDIA driver ({DRIVER_LIBRARY}); install one on a machine with a GPU, or "
            f"{_EXPOSE_GPU}"
        ) from None
    device, version = ctypes.c_int(), ctypes.c_int()
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), device_id):
        raise DeviceError(
            f"the NVIDIA driver sees no GPU {device_id} (CUDA error {status}); check "
            f"CUDA_VISIBLE_DEVICES and --device-id, or {_EXPOSE_GPU}"
        )
    name, identity = ctypes.create_string_buffer(128), ctypes.create_string_buffer(16)
    driver.cuDeviceGetName(name, len(name), device)
    # Under MIG the second form gives the instance's and not its parent's. Old drivers lack it.
    (getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid)(identity, device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return Gpu(
        name.value.decode(),
        str(uuid.UUID(bytes=identity.raw)),
        f"{version.value // 1000}.{version.value % 1000 // 10}",
        major.value * 10 + minor.value,
    )


def memory_share(device_id: int) -> float:
    """The share of the whole GPU's memory that is in use, by other processes too."""
    memory = pynvml.nvmlDeviceGetMemoryInfo(nvml_handle(device_id))
    return float(memory.used / memory.total)


@cache
def nvml_handle(device_id: int) -> object:
    gpu = find_gpu(device_id)
    pynvml.nvmlInit()
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{gpu.uuid}")
    except pynvml.NVMLError:
        return pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{gpu.uuid}")
