"""Whether the server should get calls, and whether it should be restarted."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from grpc_health.v1 import health, health_pb2

from glyphgate.engine.scheduler import Scheduler
from glyphgate.errors import GlyphgateError
from glyphgate.server.models import Models
from glyphgate.text.vocabulary import UNKNOWN

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
FAILURES_TO_UNREADY = 3
_Status = health_pb2.HealthCheckResponse


@dataclass
class DeviceVerdict:
    """A device that fails or hangs is first not ready, and after `patience` seconds not live."""

    patience: float
    usable: bool = True
    recoverable: bool = True
    _last_worked: float | None = None

    def update(self, now: float, failures_in_a_row: int, running_for: float) -> None:
        failing = failures_in_a_row >= FAILURES_TO_UNREADY
        if not failing or self._last_worked is None:
            self._last_worked = now
        self.usable = not failing and running_for < self.patience / 2
        self.recoverable = max(now - self._last_worked, running_for) < self.patience


class Health:
    """`ready` and `live` are read from the HTTP thread, which answers even if the loop is stuck."""

    def __init__(self, patience: float) -> None:
        self.servicer = health.aio.HealthServicer()
        self.services = [""]
        self._device = DeviceVerdict(patience)
        self._serving = False
        self._last_tick: float | None = None
        self._published: bool | None = None

    @property
    def ready(self) -> bool:
        return self._serving and self._device.usable and self.live

    @property
    def live(self) -> bool:
        silence = time.monotonic() - self._last_tick if self._last_tick else 0.0
        return self._device.recoverable and silence < self._device.patience

    async def set_serving(self, serving: bool) -> None:
        self._serving = serving
        await self._publish()

    async def watch(self, scheduler: Scheduler, models: Models) -> None:
        while True:
            device = scheduler.device
            if device.failures_in_a_row:
                await _probe(scheduler, models)
            self._last_tick, was_usable = time.monotonic(), self._device.usable
            self._device.update(self._last_tick, device.failures_in_a_row, device.longest_run())
            if self._device.usable != was_usable:
                log.warning("the device fails or hangs" if was_usable else "the device recovered")
            await self._publish()
            await asyncio.sleep(TICK_SECONDS)

    async def _publish(self) -> None:
        if self._published != self.ready:
            self._published = self.ready
            for service in self.services:
                status = _Status.SERVING if self._published else _Status.NOT_SERVING
                await self.servicer.set(service, status)


async def _probe(scheduler: Scheduler, models: Models) -> None:
    """An unready server gets no calls, so it has to find out by itself that it works again."""
    with suppress(GlyphgateError, asyncio.TimeoutError):
        future = scheduler.submit(models.classifiers[0].backend, [np.full(8, UNKNOWN, np.int32)])
        await asyncio.wait_for(asyncio.wrap_future(future), TICK_SECONDS)
