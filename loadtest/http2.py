"""Unary gRPC calls, written straight to the socket.

Load generators share their cores with the server. A call through grpc.aio costs about as much as
the bare handler that answers it, and h2load can send only one message and counts a refused call as
a success. So this speaks the little of HTTP/2 (RFC 9113) that such calls need.
"""

import selectors
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import grpc
import hpack

from loadtest.calls import PATIENCE, STREAM_CLASSIFY
from loadtest.processes import LoadTestError

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_INITIAL_WINDOW_SIZE = 4
_CANCEL = (8).to_bytes(4, "big")
_FRAME = struct.Struct(">IBI")
"""Length and type in one word, flags, stream."""
_FRAME_BYTES, _FIRST_WINDOW, _WIDEST_WINDOW = 16_384, 65_535, 2**31 - 1
_PREFIX = struct.Struct(">BI")
"""Of a gRPC message: whether it is compressed, and its length."""
_STATUSES = {b"%d" % status.value[0]: status.name for status in grpc.StatusCode}

T = TypeVar("T")


@dataclass(slots=True)
class _Stream(Generic[T]):
    owner: T
    method: str
    seconds: int
    message: bytes
    response: list[bytes] = field(default_factory=list)


class Connection(Generic[T]):
    """`ended` gets each call's owner, the name of its status, and its response.

    A stream is sent and received whole, as `framed` messages end to end.
    It is good for 2 GB of responses, and until the server ends it for its age.
    """

    def __init__(self, address: str, ended: Callable[[T, str, bytes], None]) -> None:
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE)
        self.open: dict[int, _Stream[T]] = {}
        self._address, self._ended = address, ended
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        # Headers that change no table are the same each time, until others do change it.
        self._encoded: dict[tuple[str, int], bytes] = {}
        self._decoded: dict[bytes, str] = {}
        self._last_stream, self._window, self._received = -1, _FIRST_WINDOW, b""
        self._unsent: deque[int] = deque()
        # Of the first stream in `_unsent`: the bytes sent, and what the server added to its window.
        self._stream_window, self._sent, self._granted = _FIRST_WINDOW, 0, 0
        self._out = [
            _PREFACE,
            _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _WIDEST_WINDOW)),
            _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WIDEST_WINDOW - _FIRST_WINDOW)),
        ]
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.flush()
        self.receive()  # the server's settings
        self.socket.settimeout(None)  # a timeout costs a poll before each read and write

    def close(self) -> None:
        self.socket.close()

    def call(self, owner: T, method: str, request: bytes, seconds: int = 0) -> int:
        """Gives its stream. `flush` sends it. `seconds` is the deadline that the server sees."""
        self._last_stream = stream = self._last_stream + 2
        content = request if method == STREAM_CLASSIFY else framed(request)
        self.open[stream] = _Stream(owner, method, seconds, content)
        self._unsent.append(stream)
        return stream

    def cancel(self, stream: int, status: str) -> None:
        """Ends a call with this status, unless it has ended."""
        if stream in self.open:
            if stream not in self._unsent or (stream == self._unsent[0] and self._sent):
                self._out.append(_frame(_RESET, 0, stream, _CANCEL))
            self._finish(stream, status)

    def flush(self) -> None:
        out = self._out
        while self._unsent:
            stream, sent = self._unsent[0], self._sent
            call = self.open[stream]
            room = min(self._window, self._stream_window + self._granted - sent, _FRAME_BYTES)
            if room <= 0:
                break
            if not sent:
                out.append(_frame(_HEADERS, _END_HEADERS, stream, self._headers(call)))
            part = call.message[sent : sent + room]
            self._window, self._sent = self._window - len(part), sent + len(part)
            is_last = self._sent == len(call.message)
            out.append(_frame(_DATA, _END_STREAM * is_last, stream, part))
            if is_last:
                self._next_unsent()
        if out:
            self.socket.sendall(b"".join(out))
            out.clear()

    def receive(self) -> None:
        if not (more := self.socket.recv(65_536)):
            raise LoadTestError("the server closed a connection")
        received, at = self._received + more, 0
        while len(received) - at >= _FRAME.size:
            word, flags, stream = _FRAME.unpack_from(received, at)
            start = at + _FRAME.size
            if (end := start + (word >> 8)) > len(received):
                break
            at = end
            if stream:
                self._take(word & 0xFF, flags, stream, received[start:end])
            else:
                self._control(word & 0xFF, flags, received[start:end])
        self._received = received[at:]
        self.flush()

    def _headers(self, call: _Stream[T]) -> bytes:
        if block := self._encoded.get(key := (call.method, call.seconds)):
            return block
        fields = {":method": "POST", ":scheme": "http", ":authority": self._address}
        fields |= {":path": call.method, "content-type": "application/grpc", "te": "trailers"}
        fields |= {"grpc-timeout": f"{call.seconds}S"} if call.seconds else {}
        block = self._encoder.encode([*fields.items()], huffman=False)
        if len(block) == len(fields):
            self._encoded[key] = block
        else:
            self._encoded.clear()
        return block

    def _status(self, block: bytes) -> str:
        if not (status := self._decoded.get(block)):
            table = [*self._decoder.header_table.dynamic_entries]
            code = dict(self._decoder.decode(block, raw=True)).get(b"grpc-status", b"")
            status = _STATUSES.get(code, "UNKNOWN")
            if table == [*self._decoder.header_table.dynamic_entries] and code in (b"", b"0"):
                self._decoded[block] = status
            else:
                self._decoded.clear()
        return status

    def _take(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        if kind == _DATA and stream in self.open:
            self.open[stream].response.append(payload)
        elif kind == _HEADERS:
            status = self._status(payload)  # of a cancelled call too, as it may change the table
            if flags & _END_STREAM and stream in self.open:
                self._finish(stream, status)
        elif kind == _RESET and stream in self.open:
            self._finish(stream, "CANCELLED" if payload == _CANCEL else "INTERNAL")
        elif kind == _WINDOW_UPDATE and self._unsent and stream == self._unsent[0]:
            self._granted += int.from_bytes(payload, "big")

    def _next_unsent(self) -> None:
        self._unsent.popleft()
        self._sent = self._granted = 0

    def _finish(self, stream: int, status: str) -> None:
        if self._unsent and stream == self._unsent[0]:
            self._next_unsent()
        elif stream in self._unsent:
            self._unsent.remove(stream)
        call = self.open.pop(stream)
        start = 0 if call.method == STREAM_CLASSIFY else _PREFIX.size
        self._ended(call.owner, status, b"".join(call.response)[start:])

    def _control(self, kind: int, flags: int, payload: bytes) -> None:
        if kind == _WINDOW_UPDATE:
            self._window += int.from_bytes(payload, "big")
        elif kind == _SETTINGS and not flags & _ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._stream_window = settings.get(_INITIAL_WINDOW_SIZE, self._stream_window)
            self._out.append(_frame(_SETTINGS, _ACK, 0))
        elif kind == _PING and not flags & _ACK:
            self._out.append(_frame(_PING, _ACK, 0, payload))
        elif kind == _GO_AWAY:
            raise LoadTestError(f"the server ended a connection: {payload[8:].decode()}")


class Connections(Generic[T]):
    """Several to one server, read as they become ready."""

    def __init__(self, address: str, count: int, ended: Callable[[T, str, bytes], None]) -> None:
        self.each = [Connection(address, ended) for _ in range(count)]
        self._selector = selectors.DefaultSelector()
        for connection in self.each:
            self._selector.register(connection.socket, selectors.EVENT_READ, connection)

    def close(self) -> None:
        self._selector.close()
        for connection in self.each:
            connection.close()

    @property
    def have_open_calls(self) -> bool:
        return any(connection.open for connection in self.each)

    def exchange(self, timeout: float) -> bool:
        """Sends what is due, and waits this long at most for something to read. True if it came."""
        for connection in self.each:
            connection.flush()
        ready = self._selector.select(timeout)
        for key, _ in ready:
            key.data.receive()
        return bool(ready)


def framed(message: bytes) -> bytes:
    return _PREFIX.pack(0, len(message)) + message


def unframed(messages: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(messages):
        start = end + _PREFIX.size
        end = start + _PREFIX.unpack_from(messages, end)[1]
        yield messages[start:end]


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return _FRAME.pack(len(payload) << 8 | kind, flags, stream) + payload
