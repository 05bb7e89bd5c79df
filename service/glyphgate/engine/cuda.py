"""Finds the GPU through NVIDIA's driver, and reads its memory through NVML."""

import ctypes
import sys
import uuid
from dataclasses import dataclass

import pynvml

from glyphgate.errors import DeviceError

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_EXPOSE_GPU = "in a container, run with `--gpus all` or request nvidia.com/gpu"


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str
    cuda_version: str
    """The newest CUDA that the driver runs."""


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
    driver.cuDeviceGetUuid_v2(identity, device)  # under MIG, the instance's and not its parent's
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = divmod(version.value, 1000)
    return Gpu(name.value.decode(), str(uuid.UUID(bytes=identity.raw)), f"{major}.{minor // 10}")


def nvml_handle(gpu: Gpu) -> object:
    pynvml.nvmlInit()
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{gpu.uuid}")
    except pynvml.NVMLError:
        return pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{gpu.uuid}")


def memory_share(handle: object) -> float:
    """Of the whole device, other processes' memory included."""
    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    return float(memory.used / memory.total)
