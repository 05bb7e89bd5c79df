"""How busy the GPU is: NVML's share of the time in which any kernel ran."""

import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pynvml

from glyphgate.backends import cuda
from glyphgate.errors import DeviceError

_INTERVAL = 0.1


class Activity:
    def __init__(self) -> None:
        self._percentages: list[int] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()
        thread = threading.Thread(target=self._sample, args=[done])
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _sample(self, done: threading.Event) -> None:
        with suppress(DeviceError, pynvml.NVMLError):  # under MIG there is no such reading
            while not done.wait(_INTERVAL):
                rates = pynvml.nvmlDeviceGetUtilizationRates(cuda.nvml_handle(0))
                self._percentages.append(rates.gpu)

    def __str__(self) -> str:
        """The median, since a reading covers up to a second and a turn's first ones are stale."""
        return f"{statistics.median(self._percentages):.0f}%" if self._percentages else "unknown"
