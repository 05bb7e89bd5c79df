"""Starts the engine and its front ends, and stops them without failing a call."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NoReturn

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from glyphgate.engine.engine import Device, Engine
from glyphgate.engine.model_runner import Observer
from glyphgate.review.segments import create_folder
from glyphgate.server.access import ApiKeys, Certificate
from glyphgate.server.auditing.auditor import LocalAuditor
from glyphgate.server.auditing.journal_expiry import keep_expiring
from glyphgate.server.frontend import FrontEnd, Update
from glyphgate.server.health import Health
from glyphgate.server.models.loading import ModelLoader
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.reload import Watch, keep_reloading
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.counting import CallCounts
from glyphgate.server.telemetry.logs import configure_logs
from glyphgate.server.telemetry.metrics import Metrics
from glyphgate.server.telemetry.probes import serve_probes
from glyphgate.server.workers.pool import Workers
from glyphgate.settings import Settings

log = logging.getLogger(__name__)

MakeEngine = Callable[[Device, Settings, Observer], Engine]


def serve(settings: ServerSettings, make_engine: MakeEngine = Engine) -> None:
    """Ends the process after SIGTERM or SIGINT. Benchmarks and tests bring their own engine."""
    configure_logs(settings.log_format, settings.log_level)
    if sys.platform == "win32":
        asyncio.run(_serve(settings, make_engine))
    else:
        import uvloop

        uvloop.run(_serve(settings, make_engine))


async def _serve(settings: ServerSettings, make_engine: MakeEngine) -> None:
    stops, reload_asked = _catch_signals()
    if settings.journal:
        create_folder(settings.journal)
    counts = CallCounts()
    auditor = _auditor(settings, counts)
    front = (Workers if settings.workers > 1 else FrontEnd)(settings, counts, auditor)
    health = Health(settings, front)
    metrics = Metrics(counts, front, health, auditor)
    access_watches, model_watches = _access_watches(settings), []
    for watch in access_watches:
        await watch.start(front.apply)
    with serve_probes(settings.host, settings.metrics_port, metrics, health) as metrics_port:
        device = Device.choose(settings, (settings.model or [EXAMPLE_BUNDLE])[0])
        with closing(make_engine(device, settings, metrics.engine_counts)) as engine:
            metrics.engine = engine
            models = ModelLoader(settings, engine)

            async def apply(update: Update) -> None:
                await front.apply(update)
                if isinstance(update, ModelUpdate):
                    models.activate(update)
                    metrics.models = list(models.active.values())
                    auditor.expect(metrics.models)

            for watch in models.watches():
                await watch.start(apply)
                model_watches.append(watch)
            metrics.watches = access_watches + model_watches
            await auditor.start(front.apply)
            port, http_port = await front.start(settings.port, settings.http_port)
            await health.set_serving(True)
            log.info(
                "ready",
                extra={
                    "host": settings.host,
                    "port": port,
                    "http_port": http_port,
                    "metrics_port": metrics_port,
                    "workers": settings.workers,
                    "models": {model.name: model.bundle.version for model in models.live},
                    "device": device.kind,
                    "device_note": device.note,
                },
            )
            background = asyncio.gather(
                auditor.run(),
                auditor.activity_log.run(),
                keep_expiring(settings),
                health.watch(engine.model_runner, lambda: models.live[0]),
                keep_reloading(
                    [*([watch] for watch in access_watches), model_watches],
                    apply,
                    settings.reload_interval,
                    reload_asked,
                    counts,
                ),
            )
            await _drain_on_signal(stops, front, health, settings)
            await auditor.close()
            background.cancel()
            _exit_at_once()


def _auditor(settings: ServerSettings, counts: CallCounts) -> LocalAuditor:
    """A server that draws no audits and names no ledger touches none."""
    if not (settings.ledger or settings.audit_share):
        return LocalAuditor(settings, counts)
    from glyphgate.server.auditing.ledger_auditor import LedgerAuditor  # its library takes memory

    return LedgerAuditor(settings, counts)


def _access_watches(settings: ServerSettings) -> list[Watch]:
    watches = []
    if keys := settings.api_keys_file:
        watches.append(Watch(lambda: {"keys": [keys]}, lambda _: ApiKeys.read(keys)))
    if files := [*filter(None, [settings.tls_cert, settings.tls_key, settings.tls_client_ca])]:
        watches.append(Watch(lambda: {"tls": files}, lambda _: Certificate.read(*files)))
    return watches


def _catch_signals() -> tuple["asyncio.Queue[int]", asyncio.Event]:
    """A queue of the signals to stop, and an event for the signal to reload."""
    loop, stops, reload_asked = asyncio.get_running_loop(), asyncio.Queue[int](), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(stops.put_nowait, number))
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(reload_asked.set))
    return stops, reload_asked


async def _drain_on_signal(
    stops: "asyncio.Queue[int]", front: FrontEnd | Workers, health: Health, settings: ServerSettings
) -> None:
    """Balancers take a while to see that a replica is unready. Ctrl-C does not wait for them."""
    delay = settings.drain_delay if await stops.get() == signal.SIGTERM else 0
    await health.set_serving(False)
    log.info("draining", extra={"delay": delay})

    async def interrupted() -> None:
        while await stops.get() != signal.SIGINT:
            pass

    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(interrupted(), delay)
    await front.stop(settings.drain_timeout)


def _exit_at_once() -> NoReturn:
    """Python's own exit would wait for threads that still work for callers who have gone, and
    would abort if one of them were inside ONNX Runtime."""
    log.info("stopped")
    logging.shutdown()
    os._exit(0)
