"""gRPC calls on an event loop, straight from grpcio's completion queue.

Both of grpcio's public servers stand on this layer. They cost five times as much for a call, and
hand calls over one at a time, which hides the backlog. The layer is not public, so no other module
imports it, and the tests run on the oldest and the newest grpcio that we allow.
"""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.025
"""Only a call that has been open this long is watched for its caller's leaving, since a watch adds
a tenth to the cost of a short call."""
_ACCEPTS = 256  # calls that one drain can find without gRPC having to queue them
_EVENTS_IN_A_TURN = 1024  # after these, the loop's other work has its turn
_EMPTY_TURNS = 2  # as many as it takes the loop to answer a call that needs no model
_NO_DEADLINE = 1e9
_EMPTY = cygrpc.CompletionType.queue_timeout
_CODES = {code.name: code.value[0] for code in grpc.StatusCode}

Headers = Sequence[tuple[str, str | bytes]]


class Events:
    """The completion queue. Each event's tag is the function that handles it.

    The loop drains the queue itself, so a busy server hands no event from one thread to another.
    A thread blocks on the queue only while the loop has found it empty.
    """

    def __init__(self) -> None:
        self.queue, self._loop = cygrpc.CompletionQueue(), asyncio.get_running_loop()
        self._is_empty = threading.Lock()  # released to let the thread wait once
        self._thread = threading.Thread(target=self._wait, name="grpc-events", daemon=True)

    def start(self) -> None:
        if not self._thread.ident:
            self._thread.start()

    def _wait(self) -> None:
        while self._is_empty.acquire():
            self._loop.call_soon_threadsafe(self._drain, self.queue.poll(), 0)

    def _drain(self, event: Any, empty_turns: int) -> None:
        poll = self.queue.poll
        for _ in range(_EVENTS_IN_A_TURN):
            if event is None and (event := poll(0)).completion_type == _EMPTY:
                break
            try:
                event.tag(event)
            except Exception:  # one call's fault must not stop all others
                log.exception("a gRPC event failed")
            event, empty_turns = None, -1
        if empty_turns + 1 < _EMPTY_TURNS:
            self._loop.call_soon(self._drain, None, empty_turns + 1)
        else:
            self._is_empty.release()


class Call:
    """One call of any kind. Once it has ended, its methods do nothing and no callback comes."""

    __slots__ = (
        "_call",
        "_has_sent",
        "_on_message",
        "_outbox",
        "_unwatched",
        "began",
        "deadline",
        "headers",
        "method",
        "on_leave",
    )

    def __init__(self, event: Any, unwatched: set["Call"]) -> None:
        details = event.call_details
        self.method: bytes = details.method
        self.headers: Headers = event.invocation_metadata
        self.began, remaining = time.monotonic(), details.deadline - time.time()
        self.deadline: float | None = None if remaining > _NO_DEADLINE else self.began + remaining
        self.on_leave: Callable[[], object] | None = None
        """Told if the caller cancels or hangs up, the deadline passes, or gRPC ends the call."""
        self._call, self._has_sent = event.call, False
        self._on_message: Callable[[bytes | None], object] | None = None
        self._outbox: deque[tuple[bytes, Callable[[], object] | None]] | None = None
        self._unwatched: set[Call] | None = unwatched
        unwatched.add(self)

    def receive(self, on_message: Callable[[bytes | None], object]) -> None:
        """Asks for the next message, or None after the last. Until then, flow control keeps all
        but its start with the caller."""
        if self._call:
            self._on_message = on_message
            self._call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), self._received)

    def send(self, message: bytes, on_sent: Callable[[], object] | None = None) -> None:
        """Queues a message of a stream. It counts as sent once flow control has room for it."""
        if self._outbox is None:
            self._outbox = deque()
        self._outbox.append((message, on_sent))
        if len(self._outbox) == 1:
            self._send_next()

    def finish(
        self,
        code: str,
        message: bytes | None = None,
        details: str = "",
        trailers: Headers = (),
        on_done: Callable[[bool], object] | None = None,
    ) -> None:
        """Ends the call with the status of this name. Messages that are still queued are lost.
        `on_done` is told whether the caller was still there."""
        if not (call := self._call):
            return
        batch = [cygrpc.SendStatusFromServerOperation(trailers, _CODES[code], details, 0)]
        if not self._has_sent:
            batch.append(cygrpc.SendInitialMetadataOperation(None, 0))
        if message is not None:
            batch.append(cygrpc.SendMessageOperation(message, 0))
        if self._unwatched is not None:  # without it, freeing the call would cancel it
            batch.append(cygrpc.ReceiveCloseOnServerOperation(0))
        self._end()
        call.start_server_batch(batch, (lambda done: on_done(done.success)) if on_done else _ignore)

    def watch(self) -> None:
        if self._unwatched is not None:
            self._unwatched.discard(self)
            self._unwatched = None
            self._call.start_server_batch((cygrpc.ReceiveCloseOnServerOperation(0),), self._left)

    def _received(self, event: Any) -> None:
        on_message, self._on_message = self._on_message, None
        if not event.success:
            self._left(event)
        elif on_message:
            on_message(event.batch_operations[0].message())

    def _send_next(self) -> None:
        if self._call and self._outbox:
            # With the hint, gRPC writes this message to the socket together with the next.
            flags = cygrpc.WriteFlag.buffer_hint if len(self._outbox) > 1 else 0
            batch = [cygrpc.SendMessageOperation(self._outbox[0][0], flags)]
            if not self._has_sent:
                batch.append(cygrpc.SendInitialMetadataOperation(None, 0))
            self._has_sent = True
            self._call.start_server_batch(batch, self._sent)

    def _sent(self, event: Any) -> None:
        if not event.success:
            self._left(event)
        elif self._outbox:
            _, on_sent = self._outbox.popleft()
            self._send_next()
            if on_sent:
                on_sent()

    def _left(self, _: object) -> None:
        on_leave = self.on_leave
        self._end()
        if on_leave:
            on_leave()

    def _end(self) -> None:
        """Leaves no cycle, and frees gRPC's call, for which a server that stops would wait."""
        if self._unwatched is not None:
            self._unwatched.discard(self)
        self._call = self._unwatched = self.on_leave = self._on_message = self._outbox = None


class Listener:
    """A port. `on_call` gets each call before any message of it is read."""

    def __init__(
        self, events: Events, options: Mapping[str, int], on_call: Callable[[Call], object]
    ) -> None:
        self._events, self._on_call = events, on_call
        self._server = cygrpc.Server(tuple(options.items()), False)
        self._server.register_completion_queue(events.queue)
        self._unwatched: set[Call] = set()
        self._is_watch_due = self._is_stopping = False

    def listen(self, address: str, credentials: grpc.ServerCredentials | None = None) -> bool:
        """False if the address cannot be bound. gRPC does not say why."""
        secure = [credentials._credentials] if credentials else []  # type: ignore[attr-defined]
        if not self._server.add_http2_port(address.encode(), *secure):
            return False
        self._server.start(backup_queue=False)
        self._events.start()
        for _ in range(_ACCEPTS):
            self._accept()
        return True

    async def stop(self, grace: float) -> None:
        """Takes no more calls, and cancels those that are still open after `grace` seconds."""
        if self._is_stopping:
            return
        self._is_stopping, stopped = True, asyncio.Event()
        self._server.shutdown(self._events.queue, lambda _: stopped.set())
        timer = asyncio.get_running_loop().call_later(grace, self._server.cancel_all_calls)
        await stopped.wait()
        timer.cancel()
        self._server.destroy()

    def _accept(self) -> None:
        queue = self._events.queue
        self._server.request_call(queue, queue, self._accepted)

    def _accepted(self, event: Any) -> None:
        if not event.success:
            return
        if not self._is_stopping:
            self._accept()
        if not self._is_watch_due:
            self._watch_later()
        self._on_call(Call(event, self._unwatched))

    def _watch_later(self) -> None:
        self._is_watch_due = True
        asyncio.get_running_loop().call_later(WATCH_SECONDS, self._watch_old_calls)

    def _watch_old_calls(self) -> None:
        self._is_watch_due, latest = False, time.monotonic() - WATCH_SECONDS
        for call in [call for call in self._unwatched if call.began <= latest]:
            call.watch()
        if self._unwatched:
            self._watch_later()


def _ignore(_: object) -> None: ...
