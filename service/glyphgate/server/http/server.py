"""The HTTP listener: keys, limits, TLS, counting and the drain, around every route."""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from glyphgate.errors import GlyphgateError, Overloaded
from glyphgate.server.access import PROBES, Certificate, KeyCheck
from glyphgate.server.calls import MAX_MESSAGE_BYTES, Calls, our_fault
from glyphgate.server.http import kserve, native, predict
from glyphgate.server.http.openapi import describe
from glyphgate.server.http.route import Refused, Reply, Request, Route, as_json, error_reply
from glyphgate.server.listen import listen
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry import tracing

log = logging.getLogger(__name__)

IDLE_SECONDS = 75.0  # longer than balancers keep a connection, so that they close it first


class WebServer:
    def __init__(self, settings: ServerSettings, calls: Calls, key_check: KeyCheck) -> None:
        self._settings, self._calls, self._key_check = settings, calls, key_check
        self._tls: ssl.SSLContext | None = None
        self._unheard: dict[object, asyncio.TimerHandle] = {}
        """Connections that have yet to send a whole first request line and headers."""
        routes = [*native.routes(calls), *predict.routes(calls), *kserve.routes(calls)]
        description = Reply(as_json(describe(routes, bool(settings.api_keys_file))))

        async def send_description(_: Request) -> Reply:
            return description

        self._app = web.Application(client_max_size=MAX_MESSAGE_BYTES + 1)
        refuse = partial(_no_such_route, {route.path: route.verb for route in routes})
        routes.append(Route("GET", "/openapi.json", "openapi", "OpenAPI", send_description))
        routes.append(Route("*", "/{rest:.*}", "unknown", "UnknownRoute", refuse))
        for route in routes:
            calls.counts.expect_method(route.method)
            self._app.router.add_route(route.verb, route.path, self._handler(route))
        # It would log the line of a malformed request, which may hold a caller's text or key.
        logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)

    def renew(self, certificate: Certificate) -> None:
        """`ssl` loads a certificate only from files, so this reads them once more."""
        cert, key = self._settings.tls_cert, self._settings.tls_key
        assert cert and key
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(cert, key, password="")
        except OSError:
            if not self._tls:
                raise
            log.warning("the TLS files changed again, so HTTP keeps its certificate for now")
            return
        if certificate.client_authority:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(
                cadata=certificate.client_authority.decode(errors="ignore")
            )
        context.sni_callback = self._use_newest
        self._tls = context

    async def start(self, port: int) -> int:
        settings = self._settings
        self._runner = web.AppRunner(
            self._app,
            access_log=None,
            handler_cancellation=True,
            keepalive_timeout=IDLE_SECONDS,
            shutdown_timeout=settings.drain_timeout,
        )
        await self._runner.setup()
        listener = listen(settings.host, port, "--http-port", shared=settings.workers > 1)
        self._server = await asyncio.get_running_loop().create_server(
            self._connect,
            sock=listener,
            backlog=2048,
            ssl=self._tls,
            ssl_handshake_timeout=settings.http_read_timeout if self._tls else None,
        )
        return int(listener.getsockname()[1])

    async def stop(self, grace: float) -> None:
        self._server.close()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._runner.cleanup(), grace)

    def _use_newest(self, connection: Any, *_: object) -> None:
        connection.context = self._tls

    def _connect(self) -> asyncio.Protocol:
        assert self._runner.server
        protocol = self._runner.server()
        loop, patience = asyncio.get_running_loop(), self._settings.http_read_timeout
        self._unheard[protocol] = loop.call_later(patience, self._cut_off, protocol)
        return protocol

    def _cut_off(self, protocol: web.RequestHandler) -> None:
        del self._unheard[protocol]
        protocol.force_close()

    def _handler(self, route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            began, code = time.perf_counter(), "OK"
            if timer := self._unheard.pop(request.protocol, None):
                timer.cancel()
            tracing.call_began(route.service, route.method, request.headers.items, "http")
            try:
                return self._response(await route.handle(await self._admit(route, request)))
            except (asyncio.CancelledError, ConnectionError):
                code = "CANCELLED"
                raise
            except Exception as caught:
                error = caught if isinstance(caught, GlyphgateError) else our_fault(route.method)
                code = error.status
                return self._refusal(route, error, request)
            finally:
                self._calls.counts.call_ended(route.method, code, time.perf_counter() - began)
                tracing.call_ended(code)

        return handle

    async def _admit(self, route: Route, request: web.Request) -> Request:
        is_guarded = self._settings.api_keys_file and route.method not in PROBES
        if is_guarded and (
            error := self._key_check.keys.refusal(request.headers.get("Authorization", ""))
        ):
            raise error
        too_large = partial(
            Refused, f"the body is over the limit of {MAX_MESSAGE_BYTES:,} bytes", 413
        )
        if (request.content_length or 0) > MAX_MESSAGE_BYTES:
            raise too_large()
        reading, patience = request.read(), self._settings.http_read_timeout
        try:
            body = await (
                reading if request.content.is_eof() else asyncio.wait_for(reading, patience)
            )
        except web.HTTPRequestEntityTooLarge:
            raise too_large() from None
        except asyncio.TimeoutError:
            raise Refused(f"the body did not arrive within {patience:g} seconds", 408) from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Refused("the body is not encoded as its headers say", 400) from None
        return Request(body, dict(request.match_info), request.headers)

    def _response(self, reply: Reply) -> web.Response:
        response = web.Response(
            body=reply.body,
            status=reply.status,
            headers=reply.headers,
            content_type=reply.content_type,
        )
        if not self._calls.ready:  # so that the caller's next connection finds another replica
            response.force_close()
        return response

    def _refusal(self, route: Route, error: GlyphgateError, request: web.Request) -> web.Response:
        response = self._response(route.refuse(error))
        if response.status in (429, 503):
            wait = error.retry_after if isinstance(error, Overloaded) else 1
            response.headers["Retry-After"] = str(max(math.ceil(wait), 1))
        elif response.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if not request.content.is_eof():
            response.force_close()
        return response


async def _no_such_route(verbs: dict[str, str], request: Request) -> Reply:
    if not (verb := verbs.get(f"/{request.path['rest']}")):
        raise Refused("no such route; /openapi.json lists them", 404)
    return error_reply(Refused(f"this route takes {verb}", 405))._replace(headers={"Allow": verb})
