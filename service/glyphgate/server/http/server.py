"""The HTTP server: keys, limits and counting, around every route."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import cast

from aiohttp import web

from glyphgate.errors import GlyphgateError, Overloaded, Unavailable
from glyphgate.server.calls import MAX_MESSAGE_BYTES, Calls, internal_error
from glyphgate.server.http import kserve, native, predict
from glyphgate.server.http.connections import BAD_ENCODING, Connection, Connections
from glyphgate.server.http.openapi import describe
from glyphgate.server.http.route import Refused, Request, Route, as_json, error_reply, reply
from glyphgate.server.listen import listen
from glyphgate.server.telemetry import tracing


class HttpServer:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._settings = calls, calls.settings
        self._connections = Connections(calls.settings.http_read_timeout)
        self.set_certificate = self._connections.set_certificate
        routes = [*native.routes(), *predict.routes(), *kserve.routes()]
        description = as_json(describe(routes, bool(calls.settings.api_keys_file)))

        async def send_description(*_: object) -> web.Response:
            return reply(description)

        self._app = web.Application()
        refuse = partial(_no_such_route, {route.path: route.verb for route in routes})
        routes.append(Route("GET", "/openapi.json", "openapi", "OpenAPI", send_description))
        routes.append(Route("*", "/{rest:.*}", "unknown", "UnknownRoute", refuse))
        for route in routes:
            calls.counts.expect_method(route.method)
            self._app.router.add_route(route.verb, route.path, self._handler(route))
        # It would log the line of a malformed request, which may hold a caller's text or key.
        logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)

    async def start(self, port: int) -> int:
        settings = self._settings
        self._runner = web.AppRunner(
            self._app, handler_cancellation=True, shutdown_timeout=settings.drain_timeout
        )
        await self._runner.setup()
        assert self._runner.server
        listener = listen(settings.host, port, "--http-port", shared=settings.workers > 1)
        await self._connections.start(self._runner.server, listener)
        return int(listener.getsockname()[1])

    async def stop(self, grace: float) -> None:
        async def finish() -> None:
            await self._connections.drain()
            await self._runner.cleanup()

        self._connections.close_port()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(finish(), grace)

    def _handler(self, route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            began, code = time.perf_counter(), "OK"
            connection = cast("Connection", request.protocol)
            connection.is_busy = True
            connection.first_request_timer.cancel()
            try:
                self._check_access(route, request, connection)
                tracing.call_began(route.service, route.method, request.headers.items(), "http")
                response = await self._answer(route, request)
            except (asyncio.CancelledError, ConnectionError):
                code = "CANCELLED"
                raise
            except GlyphgateError as error:
                code, response = error.status, _refusal(route, error)
            except Exception as error:
                fault = internal_error(route.method, error)
                code, response = fault.status, _refusal(route, fault)
            finally:
                connection.is_busy = False
                self._calls.counts.call_ended(route.method, code, time.perf_counter() - began)
                tracing.call_ended(code)
            # While the server is unready, the caller's next connection should find another replica.
            is_reusable = self._calls.ready and request.content.is_eof()
            if not is_reusable or self._connections.is_stale(connection):
                response.force_close()
            if not request.content.is_eof():
                await self._connections.answer_early(request, response)
            return response

        return handle

    def _check_access(self, route: Route, request: web.Request, connection: Connection) -> None:
        if self._connections.is_stale(connection):
            raise Unavailable("the client's certificate must be checked again; reconnect")
        header, keys = request.headers.get("Authorization", ""), self._calls.keys
        if self._settings.api_keys_file and (error := keys.refusal(header, route.method)):
            raise error

    async def _answer(self, route: Route, request: web.Request) -> web.Response:
        """A body counts from when its length is announced, or else as it arrives or inflates."""
        held, timeout, content = 0, self._settings.http_read_timeout, request.content

        def admit(size: int) -> None:
            nonlocal held
            if size > MAX_MESSAGE_BYTES:
                raise Refused(f"the body is over the limit of {MAX_MESSAGE_BYTES:,} bytes", 413)
            held = self._calls.admission.take(size, held)

        async def read() -> bytes:
            # Before Python 3.12, `wait_for` would lose a hang-up that comes with the last bytes.
            loop, body = asyncio.get_running_loop(), bytearray()
            timer = loop.call_later(timeout, content.set_exception, asyncio.TimeoutError())
            try:
                while chunk := await content.readany():
                    admit(len(body) + len(chunk))
                    body += chunk
            except asyncio.TimeoutError:
                raise Refused(f"the body did not arrive within {timeout:g} seconds", 408) from None
            except BAD_ENCODING:
                raise Refused("the body is not encoded as its headers say", 400) from None
            finally:
                timer.cancel()
            return bytes(body)

        try:
            admit(request.content_length or 0)
            whole = Request(await read(), dict(request.match_info), request.headers)
            return await route.handle(self._calls, whole)
        finally:
            self._calls.admission.release(held)


def _refusal(route: Route, error: GlyphgateError) -> web.Response:
    response = route.refuse(error)
    if response.status in (429, 503):
        wait = error.retry_after if isinstance(error, Overloaded) else 1
        response.headers["Retry-After"] = str(max(math.ceil(wait), 1))
    elif response.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _no_such_route(verbs: dict[str, str], _: Calls, request: Request) -> web.Response:
    if not (verb := verbs.get(f"/{request.path['rest']}")):
        raise Refused("no such route; /openapi.json lists them", 404)
    response = error_reply(Refused(f"this route takes {verb}", 405))
    response.headers["Allow"] = verb
    return response
