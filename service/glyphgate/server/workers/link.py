"""Calls between the engine's process and a worker's, over a socket pair that only they hold."""

import asyncio
import pickle
import socket
import struct
from itertools import count
from typing import Any, cast

from glyphgate.errors import GlyphgateError

_LENGTH = struct.Struct("<Q")


class LinkClosed(Exception):
    """The other process has gone."""


class Link(asyncio.Protocol):
    """Messages name a method of the other side's `receiver`, and arrive in order."""

    def __init__(self, receiver: object) -> None:
        self._receiver, self._buffer = receiver, bytearray()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count(1)
        self._answering: set[asyncio.Task[None]] = set()
        self.closed = asyncio.Event()

    async def open(self, end: socket.socket) -> None:
        await asyncio.get_running_loop().create_connection(lambda: self, sock=end)

    def tell(self, method: str, *arguments: object) -> None:
        """Calls a plain method, and waits for nothing."""
        self._send(method, 0, arguments)

    async def ask(self, method: str, *arguments: object) -> Any:
        """Calls a coroutine, and gives what it returns or raises."""
        if self.closed.is_set():
            raise LinkClosed
        number = next(self._numbers)
        self._asked[number] = asyncio.get_running_loop().create_future()
        self._send(method, number, arguments)
        try:
            found = await self._asked[number]
        finally:
            del self._asked[number]
        if isinstance(found, Exception):
            raise found
        return found

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()
        for number in self._asked:
            self._settle(number, LinkClosed())

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size:
            if len(buffer) < (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
                return
            method, number, content = pickle.loads(buffer[_LENGTH.size : end])
            del buffer[:end]
            if not number:
                getattr(self._receiver, method)(*content)
            elif method:
                task = asyncio.create_task(self._answer(method, number, content))
                self._answering.add(task)
                task.add_done_callback(self._answering.discard)
            else:
                self._settle(number, content)

    async def _answer(self, method: str, number: int, arguments: tuple[object, ...]) -> None:
        try:
            self._send("", number, await getattr(self._receiver, method)(*arguments))
        except GlyphgateError as error:
            self._send("", number, error)
        except Exception:
            self._transport.abort()  # the process cannot be trusted to go on
            raise

    def _settle(self, number: int, found: object) -> None:
        if (future := self._asked.get(number)) and not future.done():
            future.set_result(found)

    def _send(self, method: str, number: int, content: object) -> None:
        if not self._transport.is_closing():
            message = pickle.dumps((method, number, content), pickle.HIGHEST_PROTOCOL)
            self._transport.write(_LENGTH.pack(len(message)) + message)
