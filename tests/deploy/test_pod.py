import json

import pytest
import trustme

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from glyphgate_client import Client, ClientError, Tls
from tests.deploy.chart import EVERYTHING, render
from tests.deploy.pod import Pod
from tests.support.serving import eventually

pytestmark = pytest.mark.tools

PRAISE = "房间很干净，服务也很好。"


def test_the_default_pod_passes_its_probes_and_its_test_then_drains(tmp_path):
    pod = Pod(tmp_path, {})
    with pod.started() as process, Client(pod.address) as client:
        assert pod.passes("readinessProbe") and pod.passes("livenessProbe")
        assert json.loads(pod.helm_test())["label"] == "positive"
        assert client.list_models()[0].rule_count > 0

        process.popen.terminate()
        eventually(lambda: not pod.passes("readinessProbe"))
        assert pod.passes("livenessProbe")
        assert client.classify(PRAISE).label == "positive"
        assert process.popen.wait(timeout=40) == 0


def test_probes_pass_with_tls_keys_rules_and_a_fetched_bundle(tmp_path):
    authority = trustme.CA()
    server, caller = authority.issue_cert("127.0.0.1"), authority.issue_cert("caller.test")
    secrets = {
        "server-tls": {
            "tls.crt": server.cert_chain_pems[0].bytes().decode(),
            "tls.key": server.private_key_pem.bytes().decode(),
        },
        "callers-ca": {"ca.crt": authority.cert_pem.bytes().decode()},
        "callers-keys": {"keys": "the-only-key-of-this-test\n"},
    }
    caller.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "caller.pem")
    tls = Tls(ca=tmp_path / "client-ca" / "ca.crt", cert=pem, key=pem)
    fetch = {
        "name": "fetch",
        "image": "any",
        "command": ["cp", "-r", str(EXAMPLE_BUNDLE), "/models"],
    }
    models = {"paths": ["reviews"], "initContainers": [fetch]}
    values = EVERYTHING | {"gpu": {"enabled": False}, "models": models, "workers": 2}
    pod = Pod(tmp_path, values, secrets)

    with pod.started() as process:
        eventually(lambda: '"workers": 2' in process.log())
        assert pod.passes("readinessProbe") and pod.passes("livenessProbe")
        assert "200" in pod.helm_test()
        with Client(pod.address, tls=tls, api_key="the-only-key-of-this-test") as client:
            assert client.classify("很好，但是我要退款").rule_id == "refund"
            assert not client.list_models()[0].early_exit
        with Client(pod.address, tls=tls) as client, pytest.raises(ClientError) as refusal:
            client.classify(PRAISE)
        assert refusal.value.code.name == "UNAUTHENTICATED"


def test_a_running_pod_takes_upgraded_rules(tmp_path):
    pod = Pod(tmp_path, {"rules": []})
    with pod.started(), Client(pod.address) as client:
        assert client.list_models()[0].rule_count == 0
        pod.project("rules", render({"rules": EVERYTHING["rules"]})["ConfigMap-rules"]["data"])
        assert eventually(lambda: client.classify("很好，但是我要退款").rule_id) == "refund"
