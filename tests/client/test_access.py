"""Both clients against a server that asks for TLS, a client certificate and a key."""

from dataclasses import replace

import pytest
import trustme

from glyphgate_client import Client, Prediction, Tls, Unauthenticated, Unavailable
from tests.support.serving import running_server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The server's address, and the files that a caller needs."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("server", "caller"):
        issued = authority.issue_cert(f"{name}.test")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "keys").write_text("sesame\n")
    with running_server(
        *("--tls-cert", folder / "server.pem", "--tls-key", folder / "server.key"),
        *("--tls-client-ca", folder / "ca.pem", "--api-keys-file", folder / "keys"),
    ) as server:
        files = folder / "ca.pem", folder / "caller.pem", folder / "caller.key"
        yield server.address, Tls(*files, server_name="server.test")


def test_every_method_sends_the_certificate_and_the_key(guarded, connect):
    address, tls = guarded
    client = connect(address, tls=tls, api_key="sesame\n")  # as read from a file
    prediction = client.classify("好吃")
    assert isinstance(prediction, Prediction)
    assert client.classify_many(["好吃"]) == [prediction]
    assert list(client.stream(["好吃"])) == [(0, prediction)]
    assert client.explain("好吃").prediction.label == prediction.label
    assert client.list_models()[0].name == prediction.model


@pytest.mark.parametrize("key", [None, "wrong"])
def test_missing_or_wrong_key_is_unauthenticated(guarded, connect, key):
    address, tls = guarded
    client = connect(address, tls=tls, api_key=key)
    with pytest.raises(Unauthenticated):
        client.classify_many(["好吃"])
    for count in range(1, 21):  # the writes race the refusal
        with pytest.raises(Unauthenticated):
            list(client.stream(["好吃"] * count))


@pytest.mark.parametrize(
    "change", [{"ca": None}, {"server_name": "other.test"}, {"cert": None, "key": None}], ids=str
)
def test_no_call_passes_unless_both_sides_are_verified(guarded, connect, change):
    address, tls = guarded
    with pytest.raises(Unavailable):
        connect(address, tls=replace(tls, **change), api_key="sesame", retry=False).classify("好")


def test_unusable_credentials_are_refused_before_any_call(tmp_path):
    with pytest.raises(ValueError, match="both cert and key"):
        Client(tls=Tls(cert=tmp_path / "caller.pem"))
    with pytest.raises(FileNotFoundError, match=r"ca\.pem"):
        Client(tls=Tls(ca=tmp_path / "ca.pem"))
    with pytest.raises(ValueError, match="one line of ASCII"):
        Client(api_key="first\nsecond")
