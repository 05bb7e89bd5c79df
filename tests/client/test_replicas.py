"""One client, and replicas that come and go under its load."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from glyphgate_client import Client
from loadtest.processes import HOST
from tests.client.name_server import EAGER, name_server
from tests.support.serving import eventually

REPLICA = "--threads", 1, "--cache-size", 0


@contextmanager
def load(client, callers=4):
    """Calls without a pause. Leaving raises the first call that failed."""
    done, answers = threading.Event(), []

    def call():
        while not done.is_set():
            answers.append(client.classify("好吃").label)

    with ThreadPoolExecutor(callers) as pool:
        running = [pool.submit(call) for _ in range(callers)]
        try:
            yield answers
        finally:
            done.set()
            for caller in running:
                caller.result()


def served(replica):
    return replica.metric("requests_total", method="Classify", code="OK")


@pytest.mark.long
def test_replicas_share_the_load_and_losing_any_but_the_last_fails_no_call(serve):
    replicas = stopped, killed, _ = [serve(*REPLICA) for _ in range(3)]
    with Client("ipv4:" + ",".join(replica.address for replica in replicas)) as client:
        eventually(lambda: client.classify("好") and all(map(served, replicas)))
        before = list(map(served, replicas))
        for _ in range(60):
            client.classify("好")
        assert list(map(served, replicas)) == [count + 20 for count in before]

        with load(client) as answers:

            def keep_calling():
                enough = len(answers) + 50
                eventually(lambda: len(answers) > enough)

            keep_calling()
            assert stopped.process.stop() == 0
            keep_calling()
            killed.process.popen.kill()
            keep_calling()
    assert len(set(answers)) == 1


@asynccontextmanager
async def connection_balancer(replicas):
    """Like a ClusterIP Service, it chooses once for each connection: here, the newest replica."""

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*replicas[-1].address.split(":"))
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(forward, HOST, 0) as balancer:
        yield f"{HOST}:{balancer.sockets[0].getsockname()[1]}"


@pytest.mark.long
async def test_replica_added_under_a_live_channel_gets_traffic(serve):
    first, added = (serve(*REPLICA, "--max-connection-age", 0.5) for _ in range(2))
    replicas = [first]

    def add_under_load(address):
        with Client(address) as client, load(client):
            eventually(lambda: served(first))
            assert not served(added)
            replicas.append(added)
            eventually(lambda: served(added) > 20)

    async with connection_balancer(replicas) as address:
        await asyncio.to_thread(add_under_load, address)
    for replica in replicas:  # a drain would wait for connections that the balancer left open
        replica.process.popen.kill()


def test_headless_name_is_looked_up_again_as_connections_age(serve):
    port = serve(*REPLICA, "--max-connection-age", 0.3).address.split(":")[1]
    with name_server(lambda: [HOST]) as dns, Client(dns.target(port), options=EAGER) as client:
        eventually(lambda: client.classify("好") and dns.lookups >= 3)


def test_a_frozen_replica_fails_no_call(serve, server):
    frozen = serve(*REPLICA)
    soon = {"grpc.keepalive_time_ms": 1000, "grpc.keepalive_timeout_ms": 1000}
    with Client(f"ipv4:{frozen.address},{server.address}", options=soon) as client:
        eventually(lambda: client.classify("好") and served(frozen))
        frozen.process.popen.send_signal(signal.SIGSTOP)
        try:
            assert [client.classify("好吃").label for _ in range(4)] == ["positive"] * 4
        finally:
            frozen.process.popen.kill()
