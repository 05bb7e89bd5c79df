import asyncio

from glyphgate.server.telemetry import activity
from glyphgate.server.telemetry.counting import OUTCOMES, CallCounts


async def test_what_is_older_than_a_day_drops_out(monkeypatch):
    monkeypatch.setattr(activity, "SNAPSHOT_SECONDS", 0)
    log = activity.ActivityLog(counts := CallCounts())
    running = asyncio.create_task(log.run())
    for texts in 5, 7, 9:
        counts.add(OUTCOMES, texts, "topics", "v1", "model", "food", "none", "expert")
        for _ in range(activity.SNAPSHOTS * 4 // 10):
            await asyncio.sleep(0)
    running.cancel()
    assert log.last_day().texts == {("topics", "accepted", "expert"): 16}
