"""How full memory is: the GPU's, or that of the process and its children against a limit."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from cachetools.func import ttl_cache

from glyphgate.backends import cuda
from glyphgate.engine import cgroup
from glyphgate.settings import Settings

log = logging.getLogger(__name__)

# A reading costs about as much as a small batch, so batches this close together share one.
FRESH_SECONDS = 0.01
ROOMY_SHARE, ROOMY_FACTOR = 3 / 8, 10
"""A reading under this share of `memory_high` is far from it, and lasts this many times as long."""
_HIGH = Settings().memory_high
# Finding a process's children means reading every process on the machine.
CHILDREN_SECONDS = 5.0


def _unshared_bytes(child: psutil.Process) -> int:
    """Resident, less the libraries and other files that it maps, which its parent has counted."""
    with suppress(psutil.Error):  # it has ended
        memory = child.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0


class MemoryGauge:
    """Reads a share of memory in use, or None: a failed reading never stops inference."""

    def __init__(
        self,
        read: Callable[[], float],
        fresh_seconds: float = 0.0,
        high: float = _HIGH,
        counts_others: bool = False,
    ) -> None:
        self.counts_others = counts_others
        """Whether other programs' memory is in the reading too."""
        self._read, self._fresh_seconds, self._roomy = read, fresh_seconds, high * ROOMY_SHARE
        self._share: float | None = None
        self._stale_at = -math.inf
        self._failing = False

    @classmethod
    def of_process(cls, limit: int | None = None, high: float = _HIGH) -> "MemoryGauge":
        process, total = psutil.Process(), limit or cgroup.memory_limit()
        children = ttl_cache(ttl=CHILDREN_SECONDS)(lambda: process.children())

        def share() -> float:
            return float(process.memory_info().rss + sum(map(_unshared_bytes, children()))) / total

        return cls(share, FRESH_SECONDS, high)

    @classmethod
    def of_gpu(cls, device_id: int, high: float = _HIGH) -> "MemoryGauge":
        return cls(lambda: cuda.memory_share(device_id), FRESH_SECONDS, high, counts_others=True)

    def __call__(self) -> float | None:
        return self._share if time.monotonic() < self._stale_at else self.now()

    def now(self) -> float | None:
        """A new reading, however fresh the last is."""
        try:
            share, self._failing = self._read(), False
        except Exception as error:
            if not self._failing:
                log.warning("memory cannot be read", extra={"cause": str(error)})
            share, self._failing = None, True
        factor = ROOMY_FACTOR if share is not None and share < self._roomy else 1
        self._share, self._stale_at = share, time.monotonic() + self._fresh_seconds * factor
        return share
