"""A real server process on free loopback ports, with a channel to it."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from glyphgate.server.grpc.inference import open_inference_pb2
from glyphgate_client.v1 import classifier_pb2 as pb
from glyphgate_client.v1.classifier_pb2_grpc import ClassifierServiceStub
from loadtest.processes import HOST, SERVE, Server, glyphgate_server

KSERVE = open_inference_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
QUICK = ("--drain-delay", "0", "--reload-interval", "0.05")


@dataclass(frozen=True)
class RunningServer(Server):
    channel: grpc.Channel

    @property
    def stub(self):
        return ClassifierServiceStub(self.channel)

    @property
    def kserve(self):
        """A stub of KServe's service."""

        def method(name):
            return self.channel.unary_unary(
                f"/{KSERVE.full_name}/{name}",
                lambda request: request.SerializeToString(),
                getattr(open_inference_pb2, f"{name}Response").FromString,
            )

        return SimpleNamespace(**{name: method(name) for name in KSERVE.methods_by_name})

    def classify(self, text, **fields):
        return self.stub.Classify(pb.ClassifyRequest(text=text, **fields), timeout=60).prediction

    def metric(self, name, **labels):
        """The sum over the series of `glyphgate_<name>` that have these labels."""
        return self.metrics().total(name, **labels)

    def http(self, path):
        """The status and the body."""
        connection = HTTPConnection(HOST, self.metrics_port, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def is_serving(self):
        answer = health_pb2_grpc.HealthStub(self.channel).Check(health_pb2.HealthCheckRequest())
        return answer.status == answer.SERVING

    def is_listening(self):
        with socket.socket() as probe:
            return not probe.connect_ex((HOST, int(self.address.rpartition(":")[2])))

    def events(self):
        lines = self.process.log().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]


def last_values(*words):
    """Leaves out the flags that later ones override, since `serve` refuses to choose."""
    flags = {}
    for at, word in enumerate(map(str, words)):
        if word.startswith("--"):
            name = word.partition("=")[0]
            own = flags[at if name in ("--model", "--canary", "--shadow") else name] = []
        own.append(word)
    return [word for own in flags.values() for word in own]


@contextmanager
def running_server(*flags, command=SERVE):
    """Later flags win, so `flags` may override `QUICK`."""
    with (
        glyphgate_server(*last_values(*QUICK, *flags), command=command) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        yield RunningServer(**vars(server), channel=channel)


def call(server, path, body=None, verb=None, headers=None, tls=None):
    """Over HTTP: the status, the JSON and the headers. Bytes are sent as they are."""
    address = server.http_address
    connection = (
        HTTPSConnection(address, context=tls) if tls else HTTPConnection(address, timeout=60)
    )
    content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        connection.request(
            verb or ("GET" if body is None else "POST"), path, content, headers or {}
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "null"), response.headers
    finally:
        connection.close()


def eventually(probe, timeout=30, pause=0.02):
    """The probe's first true result."""
    give_up = time.monotonic() + timeout
    while not (found := probe()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(pause)
    return found


def send(server, text, **options):
    return server.stub.Classify.future(pb.ClassifyRequest(text=text), **{"timeout": 60} | options)


def stall(server, set_fault):
    """Holds a faulty server's one thread in a batch."""
    set_fault("hang")
    started = server.metric("queue_duration_seconds_count")
    call = send(server, "雨")
    eventually(lambda: server.metric("queue_duration_seconds_count") > started)
    return call


def failure(call, *arguments, **options):
    """The status that a call ends with."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value


@contextmanager
def steady_load(call, callers=4):
    """Calls over and over until the block ends. Gives the results so far; a failure is raised."""
    results, stop = [], threading.Event()

    def keep_calling():
        while not stop.is_set():
            results.append(call())

    with ThreadPoolExecutor(callers) as pool:
        running = [pool.submit(keep_calling) for _ in range(callers)]
        try:
            eventually(lambda: results or any(caller.done() for caller in running))
            yield results
        finally:
            stop.set()
        for caller in running:
            caller.result()
