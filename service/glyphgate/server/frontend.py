"""A front end: the gRPC and HTTP servers, and the pipeline's steps around the queue."""

import asyncio
import gc
from contextlib import ExitStack
from typing import TYPE_CHECKING

from glyphgate.review.standing import Standings
from glyphgate.server.access import ApiKeys, Certificate
from glyphgate.server.calls import Calls
from glyphgate.server.feedback import Auditor
from glyphgate.server.grpc.server import GrpcServer
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry import tracing
from glyphgate.server.telemetry.counting import CallCounts

if TYPE_CHECKING:
    from glyphgate.server.http.server import HttpServer

Update = ModelUpdate | Standings | ApiKeys | Certificate


class FrontEnd:
    """It loads no model and owns no device: what it serves comes to it as updates."""

    def __init__(self, settings: ServerSettings, counts: CallCounts, auditor: Auditor) -> None:
        self._calls = Calls(settings, counts, auditor)
        self._grpc = GrpcServer(self._calls)
        self._http: HttpServer | None = None
        if settings.http_port is not None:
            from glyphgate.server.http import server  # its library takes memory

            self._http = server.HttpServer(self._calls)
        self._servers = [one for one in (self._grpc, self._http) if one]
        self._changing_listeners, self._tracing = asyncio.Lock(), ExitStack()
        self.serving = 0

    @property
    def waiting_tokens(self) -> int:
        """Of the calls that wait for a group, and so are not in the engine's queue yet."""
        pipelines = (one for served in self._calls.models.served for one in served.answering)
        return sum(pipeline.joiner.waiting_tokens for pipeline in pipelines)

    async def apply(self, update: Update) -> None:
        if isinstance(update, ModelUpdate):
            self._calls.models.update(update)
        elif isinstance(update, Standings):
            self._calls.models.follow(update)
        elif isinstance(update, ApiKeys):
            self._calls.keys = update
            self._grpc.methods.end_revoked_calls()
        else:
            async with self._changing_listeners:
                await asyncio.gather(*(one.set_certificate(update) for one in self._servers))

    async def start(self, port: int, http_port: int | None) -> tuple[int, int | None]:
        """Gives the ports that it took."""
        self._tracing.enter_context(tracing.exporting())
        async with self._changing_listeners:
            if self._http and http_port is not None:
                http_port = await self._http.start(http_port)
            port = await self._grpc.start(port)
        gc.freeze()  # or each full collection would walk all that was imported
        self.serving = 1
        return port, http_port

    async def set_health(self, ready: bool, live: bool) -> None:
        was_ready, self._calls.ready, self._calls.live = self._calls.ready, ready, live
        if ready != was_ready:
            self._grpc.methods.health.publish(ready)

    async def stop(self, grace: float) -> None:
        """Takes no more calls, and ends those that are still open after `grace` seconds."""
        async with self._changing_listeners:
            await asyncio.gather(*(server.stop(grace) for server in self._servers))
        if self._calls.journal:
            await self._calls.journal.close()
        self._tracing.close()
