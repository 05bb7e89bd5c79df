"""Joins the calls that are waiting into groups, and starts them. It has no timer."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from glyphgate.batching.group import Group, Options, parts_of, size_of
from glyphgate.batching.offload import INLINE_SIZE
from glyphgate.batching.replies import Cancel, Reply, replied, reply_with
from glyphgate.engine.runner import LONG, size_class
from glyphgate.engine.scheduler import RESERVE

K = TypeVar("K", bound=Hashable)
Serve = Callable[[Group, K], Coroutine[Any, Any, None]]
"""Delivers the results of each call of a group."""


class Joiner(Generic[K]):
    """Calls of one size class that have the same key share a group. A long call goes alone.

    A group's fixed cost is many times that of a short text. So the calls of one turn of the event
    loop are one group, and while the device has a group of their class for each of its threads, new
    calls wait for one to end. A full group starts in any case, and the queue may refuse it.
    """

    def __init__(self, queue_tokens: int, batches_at_once: int) -> None:
        # A group is let in or refused whole, so it must fit the room that its class always has.
        self._most_size = min(INLINE_SIZE, int(queue_tokens * RESERVE))
        self._most_running = max(batches_at_once, 2)  # one is prepared while the other runs
        self._running: list[set[Group]] = [set() for _ in range(LONG)]
        # Only a waiting group keeps `serve`: a lasting cycle would keep a replaced model loaded.
        self._waiting: dict[tuple[K, int], tuple[Group, Serve[K]]] = {}
        self._is_flush_due = False

    @property
    def waiting_tokens(self) -> int:
        """About as many as the waiting calls will make. Any thread may ask."""
        return sum(_wanted_size(group) for group, _ in [*self._waiting.values()])

    def submit(
        self, serve: Serve[K], key: K, texts: Sequence[str], options: Options, reply: Reply
    ) -> Cancel:
        kind = size_class(size := size_of(texts))
        if kind == LONG or not texts or options.max_wait is not None:
            return reply_with(_in_parts(serve, key, texts, kind, options), reply)
        waiting = self._waiting.get(place := (key, kind))
        if waiting and waiting[0].size + size > self._most_size:
            self._start(place)
            waiting = None
        if not waiting:
            waiting = self._waiting[place] = Group(kind), serve
            self._flush_soon()
        group = waiting[0].add(texts, size, options, reply)
        return partial(group.leave, len(group.options) - 1)

    def _flush_soon(self) -> None:
        if not self._is_flush_due:
            self._is_flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._is_flush_due = False
        for key, kind in [*self._waiting]:
            if len(self._running[kind]) < self._most_running:
                self._start((key, kind))

    def _start(self, place: tuple[K, int]) -> None:
        group, serve = self._waiting.pop(place)
        if any(group.replies):
            self._running[group.size_class].add(group)
            group.start(serve(group, place[0]), self._release)

    def _release(self, group: Group) -> None:
        self._running[group.size_class].discard(group)
        if self._waiting:
            self._flush_soon()


def _wanted_size(group: Group) -> int:
    gone = (group.texts[group.offsets[call] : group.offsets[call + 1]] for call in group.gone)
    return group.size - sum(map(size_of, gone))


async def _in_parts(
    serve: Serve[K], key: K, texts: Sequence[str], kind: int, options: Options
) -> list[Any]:
    def submit(part: Sequence[str], reply: Reply) -> Cancel:
        group = Group(kind, is_admitted=bool(results)).add(part, size_of(part), options, reply)
        group.start(serve(group, key))
        return partial(group.leave, 0)

    results: list[Any] = []
    for part in parts_of(texts):
        results += await replied(partial(submit, part))
    return results
