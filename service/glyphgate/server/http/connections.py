"""HTTP's port and its connections: TLS, timeouts, revocation and the drain."""

import asyncio
import math
import socket
import ssl
import time
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from glyphgate.server.access import Certificate

IDLE_SECONDS = 620.0  # cloud load balancers keep a connection for up to 600, and must close first
BAD_ENCODING = web.RequestPayloadError, HttpProcessingError
_POLL_SECONDS = 0.05


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, read_timeout: float, revocations: int) -> None:
        loop = asyncio.get_running_loop()
        options: dict[str, Any] = {"access_log": None, "read_bufsize": 64 * 1024}
        super().__init__(server, loop=loop, keepalive_timeout=IDLE_SECONDS, **options)
        self.first_request_timer = loop.call_later(read_timeout, self.force_close)
        self.is_busy = False
        """From a request's first byte until its answer."""
        self.revocations = revocations
        """How many certificate revocations there had been when it was accepted."""
        self.expires = math.inf

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if certificate := transport.get_extra_info("peercert"):
            self.expires = ssl.cert_time_to_seconds(certificate["notAfter"])
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.is_busy = self.is_busy or bool(data)
        super().data_received(data)


class Connections:
    def __init__(self, read_timeout: float) -> None:
        self._read_timeout, self._revocations = read_timeout, 0
        self._discarding = asyncio.Lock()
        self._certificate: Certificate | None = None
        self._listener: asyncio.AbstractServer | None = None

    async def start(self, server: web.Server, port: socket.socket) -> None:
        self._server, self._port = server, port
        await self._listen()

    async def set_certificate(self, certificate: Certificate) -> None:
        """Sessions belong to the listener's context, so each certificate gets a new listener."""
        is_revocation = certificate.revokes(self._certificate)
        self._certificate = certificate
        if not (old := self._listener):
            return
        old.close()  # the port stays open, and new connections wait in its backlog
        self._revocations += is_revocation
        for connection in self._open() if is_revocation else ():
            if not connection.is_busy:
                connection.force_close()
        await self._listen()

    def is_stale(self, connection: Connection) -> bool:
        """Whether its client's certificate may no longer hold."""
        return connection.revocations < self._revocations or connection.expires < time.time()

    async def answer_early(self, request: web.Request, response: web.Response) -> None:
        """Most clients read no answer until they have sent their body, so it must be discarded.
        aiohttp would read all such bodies at full speed, and keep short calls waiting."""

        async def discard() -> None:
            while await request.content.readany():
                async with self._discarding:  # one chunk for each turn of the event loop
                    await asyncio.sleep(0)

        with suppress(asyncio.TimeoutError, ConnectionError, *BAD_ENCODING):
            await response.prepare(request)
            await response.write_eof()
            await asyncio.wait_for(discard(), self._read_timeout)

    async def drain(self) -> None:
        """aiohttp's own shutdown stops reading, which drops a request that is still arriving."""
        await asyncio.sleep(_POLL_SECONDS)  # for the first bytes of those just accepted
        while any(connection.is_busy for connection in self._open()):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    def close_port(self) -> None:
        if self._listener:
            self._listener.close()
            self._port.close()
            self._listener = None

    def _open(self) -> list[Connection]:
        return [one for one in self._server.connections if isinstance(one, Connection)]

    async def _listen(self) -> None:
        tls = self._certificate.ssl_context() if self._certificate else None
        self._listener = await asyncio.get_running_loop().create_server(
            partial(Connection, self._server, self._read_timeout, self._revocations),
            sock=self._port.dup(),
            backlog=2048,
            ssl=tls,
            ssl_handshake_timeout=self._read_timeout if tls else None,
        )
