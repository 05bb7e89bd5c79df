import queue
import socket
import ssl
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection, HTTPException

import grpc
import pytest
import trustme
from grpc import StatusCode
from grpc.experimental import session_cache
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from glyphgate.errors import SettingsError
from glyphgate.server.access import ApiKeys, Certificate
from glyphgate_client.v1 import classifier_pb2 as pb
from glyphgate_client.v1.classifier_pb2_grpc import ClassifierServiceStub
from tests.support.serving import call, eventually


def codes(channel, header=None):
    """How each kind of call but health ends."""
    stub, options = ClassifierServiceStub(channel), {"timeout": 30}
    if header:
        options["metadata"] = [("authorization", header)]
    listing = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
    streams = [
        stub.StreamClassify(iter([pb.StreamClassifyRequest(text="雨")]), **options),
        reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(listing, **options),
    ]
    calls = [
        stub.Classify.future(pb.ClassifyRequest(text="雨"), **options),
        stub.BatchClassify.future(pb.BatchClassifyRequest(texts=["雨"]), **options),
        stub.Explain.future(pb.ExplainRequest(text="雨"), **options),
        stub.ListModels.future(pb.ListModelsRequest(), **options),
    ]
    for stream in streams:
        try:
            assert len(list(stream)) == 1
        except grpc.RpcError:
            continue
    return {call.code() for call in [*calls, *streams]}


def write_pair(folder, authority):
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    return "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"


def tls_channel(server, authority, client=None, *options):
    identity = [client.private_key_pem.bytes(), client.cert_chain_pems[0].bytes()] if client else []
    credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity)
    return grpc.secure_channel(server.address, credentials, options)


def tls_codes(server, authority, client=None):
    with tls_channel(server, authority, client) as channel:
        return codes(channel)


def test_every_call_but_health_needs_a_key_and_keys_reload(serve, small_bundle, tmp_path):
    keys = tmp_path / "keys"
    keys.write_bytes(b"\xef\xbb\xbffirst-key \r\n\r\n# billing\r\nsecond-key")
    server = serve("--model", small_bundle, "--api-keys-file", keys)
    for header in (
        None,
        "Bearer wrong",
        "Bearer",
        "first-key",
        "Basic first-key",
        "Bearer # billing",
    ):
        assert codes(server.channel, header) == {StatusCode.UNAUTHENTICATED}
    assert server.metric("requests_total", method="Classify", code="UNAUTHENTICATED") == 6
    assert server.metric("tokens_total") == 0
    for header in ("Bearer first-key", "bearer second-key"):
        assert codes(server.channel, header) == {StatusCode.OK}
    health = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING

    keys.write_text("\n")
    eventually(lambda: server.metric("reload_failing", kind="keys"))
    assert codes(server.channel, "Bearer first-key") == {StatusCode.OK}
    keys.write_text("third-key\n")
    eventually(lambda: codes(server.channel, "Bearer third-key") == {StatusCode.OK})
    assert codes(server.channel, "Bearer first-key") == {StatusCode.UNAUTHENTICATED}
    assert "-key" not in server.process.log()


def test_tls_shuts_plain_callers_out_and_its_certificate_reloads(serve, small_bundle, tmp_path):
    old, new = trustme.CA(), trustme.CA()
    server = serve("--model", small_bundle, *write_pair(tmp_path, old))
    assert tls_codes(server, old) == {StatusCode.OK}
    assert codes(server.channel) == {StatusCode.UNAVAILABLE} and server.http("/readyz")[0] == 200
    new.private_key_pem.write_to_path(tmp_path / "key.pem")
    eventually(lambda: server.metric("reload_failing", kind="tls"))
    assert tls_codes(server, old) == {StatusCode.OK}
    write_pair(tmp_path, new)
    eventually(lambda: server.metric("reloads_total", kind="tls", result="ok"))
    assert [tls_codes(server, ca) for ca in (new, old)] == [
        {StatusCode.OK},
        {StatusCode.UNAVAILABLE},
    ]


def test_mutual_tls_admits_only_the_authoritys_clients(serve, small_bundle, tmp_path):
    ours, other, authority = trustme.CA(), trustme.CA(), tmp_path / "clients.pem"
    ours.cert_pem.write_to_path(authority)
    server = serve(
        "--model", small_bundle, *write_pair(tmp_path, ours), "--tls-client-ca", authority
    )
    for stranger in (None, other.issue_cert("app")):
        assert tls_codes(server, ours, stranger) == {StatusCode.UNAVAILABLE}
    assert tls_codes(server, ours, ours.issue_cert("app")) == {StatusCode.OK}


def open_stream(channel, **options):
    """A stream that has had one answer, and the queue that feeds it."""
    requests = queue.Queue()
    requests.put(pb.StreamClassifyRequest(text="雨"))
    stub = ClassifierServiceStub(channel)
    stream = stub.StreamClassify(iter(requests.get, None), timeout=60, **options)
    assert next(stream).prediction.label
    return stream, requests


def bearer(key):
    return [("authorization", f"Bearer {key}")]


def test_a_key_may_be_limited_to_classifying_and_its_streams_end_with_it(
    serve, small_bundle, tmp_path
):
    keys = tmp_path / "keys"
    keys.write_text("reviewer\napp\tclassify\ntwice classify\ntwice\n")
    server = serve("--model", small_bundle, "--api-keys-file", keys, "--http-port", 0)
    assert codes(server.channel, "Bearer app") == {StatusCode.OK}
    answer = server.stub.Classify(pb.ClassifyRequest(text="雨"), metadata=bearer("app")).prediction
    fields = {"receipt": answer.receipt, "labels": [answer.label]}
    for key, code, status in [
        ("app", StatusCode.PERMISSION_DENIED, 403),
        ("twice", StatusCode.PERMISSION_DENIED, 403),
        ("reviewer", StatusCode.OK, 200),
    ]:
        assert server.metric("feedback_total") == 0
        told = server.stub.Feedback.future(pb.FeedbackRequest(**fields), metadata=bearer(key))
        assert told.code() == code
        assert call(server, "/v1/feedback", fields, headers=dict(bearer(key)))[0] == status

    revoked, unused = open_stream(server.channel, metadata=bearer("app"))
    unary = server.channel.stream_unary("/glyphgate.v1.ClassifierService/Classify")
    unsent = unary.future(iter((late := queue.SimpleQueue()).get, None), 30, bearer("app"))
    kept, requests = open_stream(server.channel, metadata=bearer("reviewer"))
    keys.write_text("reviewer\n")
    assert revoked.code() == unsent.code() == StatusCode.UNAUTHENTICATED
    late.put(None)
    for request in (pb.StreamClassifyRequest(text="雪"), None):
        requests.put(request)
    unused.put(None)
    assert len(list(kept)) == 1


class HttpsCaller:
    """It keeps its connection open, and resumes its last session on the next."""

    def __init__(self, server, server_authority, client):
        self.address, self.session = server.http_address.split(":"), None
        self.context = ssl.create_default_context()
        server_authority.configure_trust(self.context)
        client.configure_cert(self.context)

    def is_answered(self, reconnect=False):
        try:
            if reconnect:
                self.connection = HTTPConnection(*self.address)
                self.connection.auto_open = False
                self.connection.sock = self.context.wrap_socket(
                    socket.create_connection(self.address, 30),
                    server_hostname=self.address[0],
                    session=self.session,
                )
            self.connection.request("GET", "/v1/models")
            response = self.connection.getresponse()
            response.read()
        except (OSError, HTTPException):
            return False
        if response.status == 200:
            self.session = self.connection.sock.session
        return response.status == 200


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, 2])
def test_a_removed_authority_loses_its_connections_sessions_and_streams(
    serve, small_bundle, tmp_path, workers
):
    ours, removed, file = trustme.CA(), trustme.CA(), tmp_path / "clients.pem"
    file.write_bytes("# 客户\n".encode() + removed.cert_pem.bytes() + ours.cert_pem.bytes())
    flags = *write_pair(tmp_path, ours), "--tls-client-ca", file, "--workers", workers
    server = serve("--model", small_bundle, "--http-port", 0, *flags)
    friend, stranger = (one.issue_cert("app") for one in (ours, removed))
    staying, leaving = (HttpsCaller(server, ours, one) for one in (friend, stranger))
    assert staying.is_answered(reconnect=True)
    eventually(lambda: leaving.is_answered(True) and leaving.connection.sock.session_reused)
    resuming = ("grpc.ssl_session_cache", session_cache.ssl_session_cache_lru(4))
    with (
        tls_channel(server, ours, friend) as kept,
        tls_channel(server, ours, stranger, resuming) as lost,
    ):
        (stream, requests), reloads = open_stream(lost), 0
        assert codes(kept) == {StatusCode.OK}

        def reloaded():
            return server.metric("reloads_total", kind="tls", result="ok") > reloads

        write_pair(tmp_path, ours)  # a renewal alone cuts nobody off
        eventually(reloaded)
        assert leaving.is_answered() and not stream.done() and leaving.is_answered(True)

        reloads = server.metric("reloads_total", kind="tls", result="ok")
        ours.cert_pem.write_to_path(file)
        eventually(reloaded)
        assert not leaving.is_answered() and not leaving.is_answered(reconnect=True)
        assert staying.is_answered(reconnect=True)
        assert stream.code() == StatusCode.UNAVAILABLE
        requests.put(None)
        assert (codes(lost), codes(kept)) == ({StatusCode.UNAVAILABLE}, {StatusCode.OK})
    assert server.process.stop() == 0


@pytest.mark.long
def test_an_http_connection_ends_with_its_clients_certificate(serve, small_bundle, tmp_path):
    ours, file = trustme.CA(), tmp_path / "clients.pem"
    ours.cert_pem.write_to_path(file)
    flags = *write_pair(tmp_path, ours), "--tls-client-ca", file
    server = serve("--model", small_bundle, "--http-port", 0, *flags)
    soon = datetime.now(timezone.utc) + timedelta(seconds=4)
    caller = HttpsCaller(server, ours, ours.issue_cert("app", not_after=soon))
    assert caller.is_answered(reconnect=True)
    eventually(lambda: not caller.is_answered())
    assert not caller.is_answered(reconnect=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# none\n", "no key"),
        ("key".encode("utf-16"), "UTF-8"),
        (b"a\nb # ours\n", "line 2"),
        (b"a clasify\n", 'only the word "classify"'),
    ],
)
def test_an_unusable_keys_file_is_refused(tmp_path, content, cause):
    (tmp_path / "keys").write_bytes(content)
    with pytest.raises(SettingsError, match=cause):
        ApiKeys.read(tmp_path / "keys")


def test_an_empty_client_authority_is_refused(tmp_path):
    _, cert, _, key = write_pair(tmp_path, trustme.CA())
    (tmp_path / "clients.pem").touch()
    with pytest.raises(SettingsError, match="no PEM certificate"):
        Certificate.read(cert, key, tmp_path / "clients.pem")
