"""Whether the server should get calls, and whether it should be restarted."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from glyphgate.batching.cache import run
from glyphgate.engine.model_runner import ModelRunner
from glyphgate.engine.runner import Request
from glyphgate.pipeline.model import Model
from glyphgate.server.frontend import FrontEnd
from glyphgate.server.settings import ServerSettings
from glyphgate.server.workers.pool import Workers
from glyphgate.text.ragged import Ragged

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
FAILURES_TO_UNREADY = 3


@dataclass
class DeviceHealth:
    """A device that fails or hangs makes the server unready, and after `hang_timeout` not live."""

    hang_timeout: float
    usable: bool = True
    recoverable: bool = True
    _last_worked: float | None = None

    def update(self, now: float, failures_in_a_row: int, running_for: float) -> None:
        failing = failures_in_a_row >= FAILURES_TO_UNREADY
        if not failing or self._last_worked is None:
            self._last_worked = now
        self.usable = not failing and running_for < self.hang_timeout / 2
        self.recoverable = max(now - self._last_worked, running_for) < self.hang_timeout


class Health:
    """`ready` and `live` are read from the HTTP thread, which answers even if the loop is stuck."""

    def __init__(self, settings: ServerSettings, front: FrontEnd | Workers) -> None:
        self._settings, self._front = settings, front
        self._device = DeviceHealth(settings.hang_timeout)
        self._serving = False
        self._last_tick: float | None = None
        self._last_served: float | None = None
        """The last tick at which a front end took calls."""
        self._published: tuple[bool, bool] | None = None

    @property
    def ready(self) -> bool:
        is_stuck = _since(self._last_tick) >= self._settings.longest_silence
        can_answer = self._front.serving > 0 and self._device.usable and not is_stuck
        return self._serving and can_answer and self.live

    @property
    def live(self) -> bool:
        return self._device.recoverable and _since(self._last_served) < self._settings.hang_timeout

    async def set_serving(self, serving: bool) -> None:
        self._serving = serving
        await self._publish()

    async def watch(self, device: ModelRunner, model: Callable[[], Model]) -> None:
        while True:
            if device.failures_in_a_row:
                await _probe(model())
            self._last_tick, was_usable = time.monotonic(), self._device.usable
            self._device.update(self._last_tick, device.failures_in_a_row, device.longest_run())
            if self._front.serving or self._last_served is None:
                self._last_served = self._last_tick
            if self._device.usable != was_usable:
                log.warning("the device fails or hangs" if was_usable else "the device recovered")
            await self._publish()
            await asyncio.sleep(TICK_SECONDS)

    async def _publish(self) -> None:
        if self._published != (state := (self.ready, self.live)):
            self._published = state
            await self._front.set_health(*state)


def _since(moment: float | None) -> float:
    return 0.0 if moment is None else time.monotonic() - moment


async def _probe(model: Model) -> None:
    """An unready server gets no calls, so it runs a window of its own to detect a recovery."""
    specials = model.bundle.tokenizer.specials
    windows = specials.frame(Ragged.of([np.full(8, specials.unknown, np.int32)]))
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(run(model.runner, Request(windows)), TICK_SECONDS)
