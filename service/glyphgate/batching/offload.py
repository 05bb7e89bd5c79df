"""Takes a large call's Python work off the event loop, and overlaps the parts of a long job."""

import asyncio
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from glyphgate.engine.runner import size_class

INLINE_SIZE, INLINE_TEXT = 16_384, 4096
"""Up to this many characters, in texts of up to this many, the work takes a few milliseconds. A
thread would keep the interpreter's lock from the event loop for as long."""

T = TypeVar("T")
Item = TypeVar("Item")


def executor_for(texts: Sequence[str], size: int) -> Executor | None:
    """Work waits only behind work of its own kind, so a document holds up no batch."""
    longest = max(map(len, texts)) if size > INLINE_TEXT else 0
    if size <= INLINE_SIZE and longest <= INLINE_TEXT:
        return None
    return _executor(size_class(size), size_class(longest))


@cache
def _executor(whole: int, longest: int) -> Executor:
    # More threads of one kind would only pass the interpreter's lock around.
    return ThreadPoolExecutor(1, f"texts-{whole}-{longest}")


async def compute(executor: Executor | None, function: Callable[..., T], *args: object) -> T:
    if executor is None:
        return function(*args)
    return await asyncio.get_running_loop().run_in_executor(executor, function, *args)


def ahead(
    start: Callable[[Item], Future[T]], items: Iterable[Item], most: int
) -> Generator[tuple[Item, T], None, None]:
    """Each item with its result, in order, while the `most` after it are under way."""
    started: deque[tuple[Item, Future[T]]] = deque()

    def finished(leaving: int) -> Iterable[tuple[Item, T]]:
        while len(started) > leaving:
            yield started[0][0], started[0][1].result()
            started.popleft()

    try:
        for item in items:
            started.append((item, start(item)))
            yield from finished(most)
        yield from finished(0)
    finally:
        for _, future in started:
            future.cancel()
