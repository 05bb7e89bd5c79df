"""Several front ends before one engine behave as one server."""

import os
import shutil
import signal
import ssl
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace

import grpc
import psutil
import pytest
import trustme
from grpc import StatusCode

from glyphgate.classifier import Classifier
from glyphgate_client.v1 import classifier_pb2 as pb
from loadtest.processes import SERVE
from tests.server.test_access import write_pair
from tests.support.serving import call, eventually, failure, running_server, send, stall

RULE = "rules:\n  - {{id: mine, label: {}, any: [今天], always: true}}\n"


def children(server):
    return psutil.Process(server.process.popen.pid).children()


def callers(worker, server):
    port = int(server.address.rpartition(":")[2])
    return sum(bool(one.raddr) and one.laddr.port == port for one in worker.net_connections())


@pytest.fixture
def to_each():
    """Gives for each of a server's workers a copy of the server that is connected to it."""

    def connect(server):
        reached = {}
        while len(reached) < len(workers := children(server)):
            before = {worker: callers(worker, server) for worker in workers}
            channel = grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1)])
            copy = replace(server, channel=stack.enter_context(channel))
            copy.stub.ListModels(pb.ListModelsRequest(), timeout=30)
            reached |= {one: copy for one in workers if callers(one, server) > before[one]}
        return reached

    with ExitStack() as stack:
        yield connect


@pytest.fixture(scope="module")
def pair(small_bundle, tmp_path_factory):
    model = shutil.copytree(small_bundle, tmp_path_factory.mktemp("pair") / "topics")
    with running_server("--model", model, "--workers", 2, "--hang-timeout", 4) as server:
        yield server, model


def test_every_worker_gives_the_classifiers_answers_and_the_counts_add_up(pair, to_each):
    (server, model), texts = pair, ["足球", "下雨了" * 400]
    workers, before = to_each(server).values(), server.metrics()
    with Classifier.open(model) as local:
        for one in workers:
            for text in texts:
                expected = local.classify(text).scores
                assert dict(one.classify(text).scores) == pytest.approx(expected, abs=1e-5)
            assert one.stub.Explain(pb.ExplainRequest(text="足球")).influences
    counted = server.metrics() - before
    assert counted.total("requests_total", method="Classify", code="OK") == 4
    assert counted.total("predictions_total") == counted.total("reliability_count") == 4


def test_a_taken_port_is_refused_with_workers_too(pair):
    port = pair[0].address.rpartition(":")[2]
    for workers in "12":
        flags = ["--model", pair[1], "--workers", workers, "--port", port, "--metrics-port", "0"]
        ended = subprocess.run([*SERVE, *flags], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 1 and "already in use" in ended.stderr


@pytest.mark.parametrize(("blow", "label"), [(signal.SIGKILL, "food"), (signal.SIGSTOP, "sport")])
@pytest.mark.long
def test_all_take_a_reload_and_so_does_the_replacement_of_a_lost_one(pair, to_each, blow, label):
    server, model = pair
    (lost, _), (_, kept) = workers = to_each(server).items()
    reloads = server.metric("reloads_total", result="ok")
    (model / "rules.yaml").write_text(RULE.format(label), encoding="utf-8")
    eventually(lambda: server.metric("reloads_total", result="ok") > reloads)
    assert [one.classify("今天").label for _, one in workers] == [label] * 2

    answered, restarts = server.metric("predictions_total"), server.metric("worker_restarts_total")
    lost.send_signal(blow)
    assert kept.classify("今天").label == label and server.http("/readyz")[0] == 200
    eventually(lambda: server.metric("worker_restarts_total") > restarts)
    eventually(lambda: server.metric("workers") == 2)
    assert not lost.is_running() and server.metric("predictions_total") == answered + 1
    assert [one.classify("今天").label for one in to_each(server).values()] == [label] * 2


@pytest.mark.long
def test_workers_turn_unready_while_the_engine_is_frozen(pair, to_each):
    server = pair[0]
    workers, engine = to_each(server).values(), psutil.Process(server.process.popen.pid)
    engine.suspend()
    try:
        eventually(lambda: not any(one.is_serving() for one in workers))
    finally:
        engine.resume()
    eventually(lambda: server.is_serving() and server.http("/readyz")[0] == 200)


@pytest.mark.long
def test_a_stopped_worker_delays_no_revocation_and_is_replaced_despite_bad_files(
    serve, small_bundle, tmp_path, monkeypatch
):
    """The current folder holds a module that would end a worker which imported from there."""
    keys, authority, tls = tmp_path / "keys", trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    keys.write_text("first\nsecond\nkept\n")
    flags = "--api-keys-file", keys, *write_pair(tmp_path, authority), "--hang-timeout", 600
    monkeypatch.chdir(tmp_path)
    server = serve("--model", small_bundle, "--workers", 2, "--http-port", 0, *flags)
    (tmp_path / "uvloop.py").write_text("raise SystemExit")
    (tmp_path / "cert.pem").write_text("cut short")
    eventually(lambda: server.metric("reload_failing", kind="tls"))

    stopped, _ = children(server)
    stopped.suspend()
    for reloads, left in enumerate(["second\nkept\n", "kept\n"], 1):
        keys.write_text(left)
        eventually(lambda n=reloads: server.metric("reloads_total", kind="keys", result="ok") == n)
    eventually(lambda: not is_alive(stopped) and server.metric("workers") == 2, timeout=60)
    for key, status in [("first", 401), ("second", 401), ("kept", 200)] * 4:
        headers = {"Authorization": f"Bearer {key}"}
        assert call(server, "/v1/models", headers=headers, tls=tls)[0] == status


@pytest.mark.long
def test_the_queue_limit_is_shared_and_a_dead_workers_calls_leave_the_queue(faulty, to_each):
    server, set_fault = faulty("--workers", 2, "--threads", 1, "--queue-tokens", 5000)
    (lost, first), (other, second) = to_each(server).items()
    held, doomed = stall(second, set_fault), send(first, "雨" * 3000)
    eventually(lambda: server.metric("queue_tokens"))
    assert failure(second.classify, "雪" * 1000).code() == StatusCode.RESOURCE_EXHAUSTED
    lost.kill()
    eventually(lambda: not server.metric("queue_tokens"))
    set_fault("")
    assert (doomed.code(), held.code()) == (StatusCode.UNAVAILABLE, StatusCode.OK)

    # Not even a worker that is stuck outlives a killed engine.
    other.suspend()
    workers = children(server)
    os.kill(server.process.popen.pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, workers)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
