"""Texts that go through every step together: several calls, or one part of a large call."""

import math
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glyphgate.batching.replies import Cancel, Reply, reply_with
from glyphgate.engine.runner import Drop, Request, Timing
from glyphgate.errors import Expired, Overloaded, Unavailable
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.ragged import Indexes, Ragged

PART_SIZE = 32_768
"""A larger call goes through the queue a part at a time, so that it never fills it."""
REFUSALS = Overloaded, Expired, Unavailable
"""What the queue says of one text in these ways, it says of the whole call."""


class Options(NamedTuple):
    """All that a call says besides its texts."""

    aggregation: str = ""
    deadline: float | None = None
    """By `time.monotonic`."""
    timing: Timing | None = None
    skip_expert: bool = False
    max_wait: float | None = None
    """See `Request.max_wait`."""
    expert_wait: float | None = None
    """In place of the setting."""
    alone: bool = False
    """See `Request.alone`."""


class Group:
    def __init__(self, size_class: int, is_admitted: bool = False) -> None:
        """The later parts of a call are admitted with its first, however full the queue is."""
        self.size_class, self._is_admitted = size_class, is_admitted
        self.texts: list[str] = []
        self.size = 0
        self.options: list[Options] = []
        self.offsets = [0]
        """Call `i` has the texts from `offsets[i]` up to `offsets[i + 1]`."""
        self.gone: list[int] = []
        """The calls whose callers have left."""
        self.replies: list[Reply | None] = []
        """None once a call has been answered, or its caller has left."""
        self.on_leave: dict[int, Cancel] = {}
        """By call, what stops any work that is for it alone."""
        self._cancel: Cancel | None = None
        self._on_release: Callable[[Group], None] | None = None
        self._window_offsets: list[int] = []
        self._drop: Drop | None = None

    def add(
        self, texts: Sequence[str], size: int, options: Options, reply: Reply | None = None
    ) -> "Group":
        self.texts += texts
        self.size += size
        self.options.append(options)
        self.offsets.append(len(self.texts))
        self.replies.append(reply)
        return self

    def start(
        self,
        serving: Coroutine[Any, Any, None],
        on_release: Callable[["Group"], None] | None = None,
    ) -> None:
        """Whatever `serving` raises fails the calls that it has not answered."""
        self._on_release, self._cancel = on_release, reply_with(serving, self._end)

    def release(self) -> None:
        """Lets the next group start. A group does so before a long wait, such as for the expert."""
        on_release, self._on_release = self._on_release, None
        if on_release:
            on_release(self)

    def deliver(
        self, results: list[Any], calls: Iterable[int] | None = None, has_errors: bool = True
    ) -> None:
        """Answers these calls, or all. `results` has each of the group's texts' answer or error."""
        replies, offsets = self.replies, self.offsets
        for call in range(len(replies)) if calls is None else calls:
            if reply := replies[call]:
                replies[call], own = None, results[offsets[call] : offsets[call + 1]]
                reply((has_errors and refusal_among(own)) or own)

    def calls_of(self, texts: Indexes | list[int]) -> Indexes:
        return np.searchsorted(self.offsets, texts, side="right") - 1

    def request(self, windows: Ragged, offsets: Indexes, owners: Indexes) -> Request:
        """The windows from `offsets[i]` up to `offsets[i + 1]` are for the text `owners[i]`."""
        self._window_offsets = own = offsets.take(owners.searchsorted(self.offsets)).tolist()
        ends, deadlines = [options.deadline for options in self.options], None
        if ends.count(None) < len(ends):
            ends = [math.inf if at is None else at for at in ends]
            deadlines = np.repeat(np.array(ends), np.diff(own)).tolist()
        calls, first = 0 if self._is_admitted else max(len(set(own)) - 1, 1), self.options[0]
        return Request(
            windows, self.size_class, deadlines, calls, None, first.max_wait, first.alone
        )

    def on_queued(self, drop: Drop | None) -> None:
        """Takes the windows of callers who have left out of the queue, now and from now on."""
        self._drop, own = drop, self._window_offsets
        if drop and self.gone:
            drop(np.concatenate([np.arange(own[call], own[call + 1]) for call in self.gone]))

    def leave(self, call: int) -> None:
        if not self.replies[call]:
            return
        self.replies[call] = None
        self.gone.append(call)
        if cancel := self.on_leave.pop(call, None):
            cancel()
        if self._cancel and not any(self.replies):
            self._cancel()
            self._end(None)
        else:
            self.on_queued(self._drop)

    def ran(self, timing: Timing) -> None:
        self._drop = None
        for options in self.options:
            if own := options.timing:
                own.queued, own.started = own.queued or timing.queued, own.started or timing.started
                own.finished = timing.finished

    def _end(self, error: Exception | None) -> None:
        self._cancel = None
        self.on_leave.clear()
        self.release()
        for call, reply in enumerate(self.replies if error else ()):
            if reply:
                self.replies[call] = None
                reply(error)


def refusal_among(results: Iterable[Any]) -> Exception | None:
    return next((one for one in results if isinstance(one, REFUSALS)), None)


def size_of(texts: Sequence[str]) -> int:
    """About the tokens that the texts will make, known before they are read."""
    if (total := sum(map(len, texts))) > MAX_CHARACTERS:
        total = sum(length for length in map(len, texts) if length <= MAX_CHARACTERS)
    return len(texts) + total


def parts_of(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Runs of texts of at most `PART_SIZE` together, or one longer text."""
    first = size = 0
    for row, length in enumerate(map(len, texts)):
        if size and size + length >= PART_SIZE:
            yield texts[first:row]
            first, size = row, 0
        size += length + 1
    if size:
        yield texts[first:]
