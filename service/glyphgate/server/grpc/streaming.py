"""Answers a stream's messages side by side, and no faster than the caller reads."""

from collections.abc import Callable
from functools import partial
from itertools import count

from google.protobuf.message import Message

from glyphgate.batching.replies import Cancel
from glyphgate.errors import GlyphgateError
from glyphgate.server.grpc.rpc import Rpc, serialize

# Past either, the stream is not read until an answer has been written.
MESSAGES_IN_FLIGHT, BYTES_IN_FLIGHT = 128, 100_000


class Stream:
    """Each message has one answer. `refuse` gives that of a message which does not parse; without
    it, such a message ends the call."""

    def __init__(self, rpc: Rpc, refuse: Callable[[GlyphgateError], Message] | None = None) -> None:
        self._rpc, self._refuse = rpc, refuse
        self._numbers, self._running = count(), dict[int, Cancel]()
        self._messages = self._bytes = 0
        """From their reading until their answers have been written."""
        self._is_open, self._is_reading = True, False
        rpc.cancel = self._cancel
        rpc.call.watch()
        self._go_on()

    def _go_on(self) -> None:
        has_room = self._messages < MESSAGES_IN_FLIGHT and self._bytes < BYTES_IN_FLIGHT
        if self._is_open and has_room and not self._is_reading:
            self._is_reading = True
            self._rpc.call.receive(self._received)
        elif not (self._is_open or self._messages):
            self._rpc.end_stream()

    def _received(self, raw: bytes | None) -> None:
        self._is_reading, self._is_open = False, raw is not None
        if raw is not None:
            self._messages += 1
            self._bytes += len(raw)
            reply = partial(self._answered, number := next(self._numbers), len(raw))
            try:
                self._running[number] = self._rpc.handle(raw, reply)
            except Exception as error:
                reply(error)
        self._go_on()

    def _answered(self, number: int, size: int, answer: bytes | Message | Exception) -> None:
        self._running.pop(number, None)
        if isinstance(answer, GlyphgateError) and self._refuse:
            answer = self._refuse(answer)
        if isinstance(answer, Exception):
            self._rpc.end(answer)
        else:
            self._rpc.call.send(serialize(answer), partial(self._written, size))

    def _written(self, size: int) -> None:
        self._messages -= 1
        self._bytes -= size
        self._go_on()

    def _cancel(self) -> None:
        while self._running:
            self._running.popitem()[1]()
