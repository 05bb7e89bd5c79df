"""How full memory is: the GPU's, or the process's against its limit."""

import ctypes
import logging
import math
import sys
import time
from collections.abc import Callable
from functools import cache

import psutil

from glyphgate.engine import cgroup, cuda

log = logging.getLogger(__name__)

# A reading costs about as much as a small batch, so batches this close together share one.
FRESH_SECONDS = 0.01


def return_freed_memory() -> None:
    """glibc keeps what was freed, and that would read as memory in use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class MemoryGauge:
    """Reads a share of memory in use, or None: a failed reading never stops inference."""

    def __init__(self, read: Callable[[], float], fresh_seconds: float = 0.0) -> None:
        self._read, self._fresh_seconds = read, fresh_seconds
        self._share: float | None = None
        self._stale_at = -math.inf
        self._failing = False

    @classmethod
    def of_process(cls, limit: int | None = None) -> "MemoryGauge":
        process, total = psutil.Process(), limit or cgroup.memory_limit()
        return cls(lambda: process.memory_info().rss / total, FRESH_SECONDS)

    @classmethod
    def of_gpu(cls, device_id: int) -> "MemoryGauge":
        handle = cache(lambda: cuda.nvml_handle(cuda.find_gpu(device_id)))
        return cls(lambda: cuda.memory_share(handle()), FRESH_SECONDS)

    def __call__(self) -> float | None:
        if (now := time.monotonic()) >= self._stale_at:
            self._share, self._stale_at = self._measure(), now + self._fresh_seconds
        return self._share

    def _measure(self) -> float | None:
        try:
            share = self._read()
        except Exception as error:
            if not self._failing:
                log.warning("memory cannot be read", extra={"cause": str(error)})
            self._failing = True
            return None
        self._failing = False
        return share
