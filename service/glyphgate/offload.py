"""Takes a large call's Python work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# More threads would only pass the interpreter's lock around, which costs more than the work.
_HELPER = ThreadPoolExecutor(1, "texts")


async def compute(function: Callable[[], T], inline: bool = False) -> T:
    """With `inline`, on the loop itself: a small piece of work is done before a thread wakes."""
    if inline:
        return function()
    return await asyncio.get_running_loop().run_in_executor(_HELPER, function)
