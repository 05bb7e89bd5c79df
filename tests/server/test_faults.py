import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from grpc import StatusCode

from glyphgate.server.health import DeviceHealth, Health
from glyphgate.server.settings import ServerSettings
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.serving import eventually, failure


def probes(server):
    return server.http("/readyz")[0], server.http("/livez")[0]


@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_a_failing_device_gives_no_answer_turns_unready_and_recovers_without_calls(faulty, fault):
    server, set_fault = faulty()
    set_fault(fault)
    assert failure(server.classify, "机密").code() == StatusCode.INTERNAL
    eventually(lambda: probes(server) == (503, 200) and not server.is_serving())
    set_fault("")
    eventually(lambda: probes(server) == (200, 200) and server.is_serving())
    assert server.classify("机密").label and "机密" not in server.process.log()


@pytest.mark.parametrize("fault", ["raise", "hang"])
def test_a_device_that_stays_bad_turns_the_server_not_live(faulty, fault):
    server, set_fault = faulty("--hang-timeout", 1)
    set_fault(fault)
    failure(server.stub.Classify, pb.ClassifyRequest(text="雨"), timeout=1)
    eventually(lambda: probes(server) == (503, 503))
    set_fault("")


@pytest.mark.parametrize(
    ("ticks", "verdicts"),
    [
        ([(0, 2, 0), (1, 3, 0), (59, 9, 0), (60, 9, 0)], ["ready", "unready", "unready", "dead"]),
        ([(0, 0, 29), (1, 0, 30), (31, 0, 60), (32, 0, 0)], ["ready", "unready", "dead", "ready"]),
    ],
    ids=["failing", "hung"],
)
def test_unready_comes_before_not_live(ticks, verdicts):
    device = DeviceHealth(hang_timeout=60)
    for tick, expected in zip(ticks, verdicts, strict=True):
        device.update(*tick)
        assert (
            "ready" if device.usable else "unready" if device.recoverable else "dead"
        ) == expected


async def test_a_server_whose_workers_all_stay_away_turns_not_live():
    front = SimpleNamespace(serving=0, set_health=AsyncMock())
    health = Health(ServerSettings(hang_timeout=1), front)
    device = SimpleNamespace(failures_in_a_row=0, longest_run=lambda: 0)
    watching = asyncio.create_task(health.watch(device, None))
    await asyncio.to_thread(eventually, lambda: not health.live)
    front.serving = 1
    await asyncio.to_thread(eventually, lambda: health.live)
    watching.cancel()
