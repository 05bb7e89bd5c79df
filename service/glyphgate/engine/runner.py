"""How windows reach a model's queue and come back, from this process or from another."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.backend import Output
from glyphgate.engine import cgroup
from glyphgate.errors import GlyphgateError
from glyphgate.settings import Settings
from glyphgate.text.ragged import Indexes, Ragged

# A call of up to this size is short, then medium; the rest are long.
SIZE_CLASSES = (512, 8192)
SHORT, LONG = 0, len(SIZE_CLASSES)
CUDA_THREADS = 2  # one lays out a batch and hands out answers while the other's batch runs


def size_class(size: int) -> int:
    return bisect_left(SIZE_CLASSES, size)


def batches_at_once(device: str, settings: Settings) -> int:
    if device == "cuda":
        return CUDA_THREADS
    return max(1, (settings.threads or cgroup.cpu_count()) // settings.threads_per_batch)


@dataclass(slots=True)
class Request:
    """The windows of several calls, of one call, or of one part of a large call."""

    windows: Ragged
    size_class: int = SHORT
    deadlines: list[float] | None = None
    """For each window, by `time.monotonic`."""
    calls: int = 1
    """The calls that begin with it. A later part has none, and is never refused for want of room,
    which would waste the parts before it."""
    block: int | None = None
    """See `Backend.run`. The windows must then be of one length."""
    max_wait: float | None = None
    """Makes it background work, which no other work waits for and whose failures are its own. It
    is refused if it would wait more than these seconds; with 0, unless the device is idle."""
    alone: bool = False
    """It shares no batch and no cache with other requests. An output's last digits can depend on
    its batch, so this makes a job give the same bytes each time."""

    def __post_init__(self) -> None:
        self.alone |= self.block is not None


@dataclass(slots=True)
class Timing:
    """When windows were queued, first ran and were all done, by `time.monotonic`."""

    queued: float = 0.0
    started: float = 0.0
    finished: float = 0.0


@dataclass(slots=True)
class Outcome:
    output: Output | None
    """None if no window ran. A window that was dropped, or has an error, has a row of zeros."""
    errors: dict[int, GlyphgateError] = field(default_factory=dict)
    """By window."""
    timing: Timing = field(default_factory=Timing)
    cached: NDArray[np.bool_] | None = None
    """For each window, whether it needed no run of its own; None if all did."""


Drop = Callable[[Indexes | None], None]
"""Takes those windows out of the queue. After None, which is all of them, no outcome need come."""


class Runner(Protocol):
    """One loaded model behind the queue."""

    @property
    def device(self) -> str: ...

    @property
    def early_exit(self) -> bool: ...

    def submit(self, request: Request, finish: Callable[[Outcome], object]) -> Drop:
        """`finish` is called once, on any thread; a refusal is an error for every window."""
        ...
