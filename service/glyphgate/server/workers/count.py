"""How many workers a server starts when the user does not say."""

import sys

from glyphgate.backends import cuda
from glyphgate.backends.cuda_runtime import require_cuda_libraries, require_support
from glyphgate.engine.cgroup import cpu_count
from glyphgate.errors import DeviceError
from glyphgate.server.settings import ServerSettings

MOST_GPU_WORKERS = 6


def gpu_workers() -> int:
    """One process cannot take in enough calls for a GPU. A core is left for the engine."""
    return max(1, min(MOST_GPU_WORKERS, cpu_count() - 1)) if sys.platform == "linux" else 1


def with_default_workers(settings: ServerSettings) -> ServerSettings:
    if "workers" in settings.model_fields_set or settings.device == "cpu":
        return settings
    try:
        require_support(cuda.find_gpu(settings.device_id))
        require_cuda_libraries()
    except DeviceError:
        return settings
    return settings.model_copy(update={"workers": gpu_workers()})
