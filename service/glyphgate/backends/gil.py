"""Lets a thread that feeds a GPU have the GIL back at once.

A batch gives the GIL up several times. Beside a busy Python thread it would wait each time for
Python's switch interval, which at 5 ms is longer than most batches, while the GPU stood idle.
"""

import sys
import threading

_SWITCH_INTERVAL = 1e-4


class ShortSwitchInterval:
    """Shortens the interval while any thread is inside. It is the whole process's, and a short one
    slows threads that compete for the GIL, so it is put back afterwards."""

    def __init__(self) -> None:
        self._lock, self._inside, self._usual = threading.Lock(), 0, 0.0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SWITCH_INTERVAL))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                # Python cuts the interval down to whole microseconds, so it could shrink each time.
                sys.setswitchinterval(self._usual + 5e-7)


SHORT_SWITCH_INTERVAL = ShortSwitchInterval()
