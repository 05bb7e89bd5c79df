"""Starts the server, and stops it without failing a call."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health import SERVICE_NAME as HEALTH_SERVICE
from grpc_reflection.v1alpha import reflection

from glyphgate.bundle import EXAMPLE_BUNDLE
from glyphgate.engine.engine import Device, Engine
from glyphgate.engine.scheduler import Observer
from glyphgate.server import kserve, service, tracing
from glyphgate.server.access import ApiKeys, Certificates
from glyphgate.server.calls import Calls
from glyphgate.server.health import Health
from glyphgate.server.http import serve_http
from glyphgate.server.listen import add_port
from glyphgate.server.logs import configure_logs
from glyphgate.server.metrics import Metrics
from glyphgate.server.models import Models
from glyphgate.server.reload import keep_reloading
from glyphgate.server.settings import ServerSettings
from glyphgate.settings import Settings

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MakeEngine = Callable[[Device, Settings, Observer], Engine]


def serve(settings: ServerSettings, make_engine: MakeEngine = Engine) -> None:
    """Returns after SIGTERM or SIGINT. Benchmarks and tests bring an engine of their own."""
    configure_logs(settings.log_format, settings.log_level)
    with tracing.exporting():
        if sys.platform == "win32":
            asyncio.run(_serve(settings, make_engine))
        else:
            import uvloop

            uvloop.run(_serve(settings, make_engine))


async def _serve(settings: ServerSettings, make_engine: MakeEngine) -> None:
    signals = _catch_signals()
    metrics, health = Metrics(), Health(settings.hang_timeout)
    metrics.ready.set_function(lambda: health.ready)
    keys = ApiKeys(settings.api_keys_file, metrics) if settings.api_keys_file else None
    tls = None
    if settings.tls_cert and settings.tls_key:
        tls = Certificates(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
    folders = settings.model or [EXAMPLE_BUNDLE]
    with serve_http(settings.host, settings.metrics_port, metrics, health) as metrics_port:
        device = Device.choose(settings, folders[0])
        with closing(make_engine(device, settings, metrics)) as engine:
            metrics.watch(engine)
            models = Models(folders, engine, metrics)
            server = _grpc_server(settings, Calls(models, metrics, health), keys)
            port = add_port(server, settings.host, settings.port, tls.credentials if tls else None)
            gc.freeze()  # or each full collection would walk all that was imported
            await server.start()
            await health.set_serving(True)
            log.info(
                "ready",
                extra={
                    "host": settings.host,
                    "port": port,
                    "metrics_port": metrics_port,
                    "models": {model.name: model.bundle.version for model in models.classifiers},
                    "device": device.kind,
                    "device_note": device.note,
                },
            )
            watches = [*models.watches, *(part.watch for part in (keys, tls) if part)]
            chores = [
                asyncio.create_task(health.watch(engine.scheduler, models)),
                asyncio.create_task(keep_reloading(watches, settings.reload_interval, metrics)),
            ]
            await _drain_on_signal(signals, server, health, settings)
            for chore in chores:
                chore.cancel()
    log.info("stopped")


def _grpc_server(settings: ServerSettings, calls: Calls, keys: ApiKeys | None) -> grpc.aio.Server:
    options = {
        "grpc.so_reuseport": 0,  # or a second server would silently share a taken port
        "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
        # Clients may ping an idle connection every 5 seconds.
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.min_ping_interval_without_data_ms": 4000,
        # Past these gRPC cancels calls unread; a burst should reach the queue, which gives a hint.
        "grpc.server.max_pending_requests": 20_000,
        "grpc.server.max_pending_requests_hard_limit": 30_000,
    }
    if settings.max_connection_age:
        options["grpc.max_connection_age_ms"] = int(settings.max_connection_age * 1000)
    server = grpc.aio.server(interceptors=[keys] if keys else None, options=list(options.items()))
    names = [service.register(server, calls), kserve.register(server, calls)]
    calls.health.services += names
    health_pb2_grpc.add_HealthServicer_to_server(calls.health.servicer, server)
    reflection.enable_server_reflection([*names, HEALTH_SERVICE, reflection.SERVICE_NAME], server)
    return server


def _catch_signals() -> "asyncio.Queue[int]":
    loop, caught = asyncio.get_running_loop(), asyncio.Queue[int]()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(
            number, lambda number, _: loop.call_soon_threadsafe(caught.put_nowait, number)
        )
    return caught


async def _drain_on_signal(
    signals: "asyncio.Queue[int]", server: grpc.aio.Server, health: Health, settings: ServerSettings
) -> None:
    """Balancers take a while to see that a replica is unready. Ctrl-C does not wait for them."""
    delay = settings.drain_delay if await signals.get() == signal.SIGTERM else 0
    await health.set_serving(False)
    log.info("draining", extra={"delay": delay})

    async def interrupted() -> None:
        while await signals.get() != signal.SIGINT:
            pass

    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(interrupted(), delay)
    await server.stop(settings.drain_timeout)
