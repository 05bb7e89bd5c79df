"""Deletes the journal's old texts, whether or not new ones come."""

import asyncio
import logging
import time

from glyphgate.errors import DataError
from glyphgate.review.clock import expiry_interval
from glyphgate.review.segments import expire
from glyphgate.server.settings import ServerSettings

log = logging.getLogger(__name__)


async def keep_expiring(settings: ServerSettings) -> None:
    kept, last = settings.kept_seconds, time.monotonic()
    while folder := settings.journal:
        before, last = last, time.monotonic()
        try:
            await asyncio.to_thread(expire, folder, kept, time.time(), last - before)
        except (OSError, DataError) as error:
            log.error("the journal's old texts may not be deleted", extra={"cause": str(error)})
        await asyncio.sleep(expiry_interval(kept))
