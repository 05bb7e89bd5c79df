"""A front end: the gRPC and HTTP servers, and all that a text meets before and after the queue."""

import asyncio
import gc
from contextlib import ExitStack
from typing import TYPE_CHECKING

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from glyphgate.review.journal import Journal
from glyphgate.review.segments import Segments
from glyphgate.server.access import ApiKeys, Certificate, KeyCheck, Tls
from glyphgate.server.audit import Desk
from glyphgate.server.calls import MAX_MESSAGE_BYTES, Calls
from glyphgate.server.grpc import kserve, service
from glyphgate.server.grpc.rpc import add_service
from glyphgate.server.listen import add_port
from glyphgate.server.models.registry import Models, ModelUpdate
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry import tracing
from glyphgate.server.telemetry.counting import JOURNAL, CallCounts

if TYPE_CHECKING:
    from glyphgate.server.http.server import WebServer

Update = ModelUpdate | ApiKeys | Certificate
_Status = health_pb2.HealthCheckResponse


class FrontEnd:
    """It loads no model and owns no device: what it serves comes to it as updates."""

    def __init__(self, settings: ServerSettings, counts: CallCounts, desk: Desk) -> None:
        journal = None
        if settings.journal:
            segments = Segments(settings.journal, settings.journal_size, settings.workers)
            journal = Journal(segments, lambda result, count: counts.add(JOURNAL, count, result))
        models = Models(counts, [journal] if journal else [])
        self._settings, self._calls = settings, Calls(models, counts, desk, journal)
        self._key_check = KeyCheck(counts)
        self._web: WebServer | None = None
        if settings.http_port is not None:
            from glyphgate.server.http import server  # its library takes memory

            self._web = server.WebServer(settings, self._calls, self._key_check)
        self._tls: Tls | None = None
        self._health, self._services = health.aio.HealthServicer(), [""]
        self._server: grpc.aio.Server | None = None
        self._tracing = ExitStack()

    @property
    def serving(self) -> int:
        return int(self._server is not None)

    async def apply(self, update: Update) -> None:
        if isinstance(update, ModelUpdate):
            self._calls.models.update(update)
        elif isinstance(update, ApiKeys):
            self._key_check.keys = update
        else:
            if self._web:
                self._web.renew(update)
            if self._tls:
                self._tls.renew(update)
            else:
                self._tls = Tls(update)

    async def start(self, port: int, http_port: int | None) -> tuple[int, int | None]:
        """Gives the ports that it took."""
        self._tracing.enter_context(tracing.exporting())
        server, credentials = self._grpc_server(), self._tls.credentials if self._tls else None
        port = add_port(server, self._settings.host, port, credentials, self._settings.workers > 1)
        if self._web and http_port is not None:
            http_port = await self._web.start(http_port)
        await self.set_health(self._calls.ready, self._calls.live)
        gc.freeze()  # or each full collection would walk all that was imported
        await server.start()
        self._server = server
        return port, http_port

    async def set_health(self, ready: bool, live: bool) -> None:
        self._calls.ready, self._calls.live = ready, live
        for name in self._services:
            await self._health.set(name, _Status.SERVING if ready else _Status.NOT_SERVING)

    async def stop(self, grace: float) -> None:
        """Takes no more calls, and ends those that are still open after `grace` seconds."""
        await asyncio.gather(
            *(server.stop(grace) for server in (self._server, self._web) if server)
        )
        if self._calls.journal:
            await self._calls.journal.close()
        self._tracing.close()

    def _grpc_server(self) -> grpc.aio.Server:
        settings = self._settings
        options = {
            # With it, a second server would silently share a taken port.
            "grpc.so_reuseport": int(settings.workers > 1),
            "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
            # Clients may ping an idle connection every 5 seconds.
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 4000,
            # Past these gRPC cancels calls unread; a burst should reach the queue, which hints.
            "grpc.server.max_pending_requests": 20_000,
            "grpc.server.max_pending_requests_hard_limit": 30_000,
        }
        if settings.max_connection_age:
            options["grpc.max_connection_age_ms"] = int(settings.max_connection_age * 1000)
        interceptors = [self._key_check] if settings.api_keys_file else None
        server = grpc.aio.server(interceptors=interceptors, options=list(options.items()))
        names = [
            add_service(server, one.DESCRIPTOR, one.handlers(self._calls), self._calls.counts)
            for one in (service, kserve)
        ]
        self._services += names
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        listed = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, server)
        return server
