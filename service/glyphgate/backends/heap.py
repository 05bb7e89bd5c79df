"""Gives freed memory back to the system. glibc keeps it, and it would read as memory in use."""

import ctypes
import sys
import threading
import weakref

_SETTLE_SECONDS = 0.5


def return_freed_memory() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def return_memory_after(owner: object) -> None:
    """For something large that is freed at an unknown time, such as when its last call ends."""
    weakref.finalize(owner, _return_soon).atexit = False


def _return_soon() -> None:
    # A finalizer runs before its object's parts are freed, and perhaps on the event loop.
    timer = threading.Timer(_SETTLE_SECONDS, return_freed_memory)
    timer.daemon = True
    timer.start()
