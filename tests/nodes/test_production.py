"""One release as a team would run it: its own bundle, rules, TLS, keys and a shared ledger."""

import json
import ssl
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import trustme

from glyphgate.classifier import Classifier
from glyphgate.settings import Settings
from glyphgate_client import ClientError, ReviewReason, Tls
from tests.deploy.chart import VALUES
from tests.nodes.build import REPOSITORY
from tests.nodes.machines import GATEWAY
from tests.nodes.replicas import PATIENCE, PORT, in_time, running_release
from tests.nodes.traffic import check, checked_traffic
from tests.review.loop import SURE, mislabelled
from tests.support.models import topic_rows
from tests.support.postgres import running_postgres

pytestmark = pytest.mark.slow

GIB = 2**30
FOOD = [row.text for row in topic_rows(60, seed=9) if row.label == "food"]
FOR_THE_EXPERT = ["足球篮排跑步游泳", "晴阴雨雪风雾冷热"]
KEY, OLD_KEY, NEW_KEY = "the-steady-callers-key", "a-key-that-is-removed", "a-key-that-is-added"
AUTHORITY, NAME = trustme.CA(), "glyphgate.example"
CLAIM = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
PRODUCTION = {
    "image": {"repository": REPOSITORY},
    "models": {"paths": ["topics"], "volume": {"persistentVolumeClaim": {"claimName": "models"}}},
    "rules": [],
    "tls": {"secretName": "tls"},
    "apiKeys": {"secretName": "keys"},
    "auditShare": 1,
    "ledger": {"secretName": "audits"},
    # For the emulator, in which a BERT is about a hundred times slower.
    "startupSeconds": PATIENCE,
    "settings": {"hang-timeout": PATIENCE, "expert-wait": PATIENCE},
}


def put(release, kind, name, **fields):
    item = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}
    release.kubectl("apply", "--filename=-", input=json.dumps(item))


def put_keys(release, *keys):
    put(release, "Secret", "keys", stringData={"keys": "\n".join(keys)})


def put_certificate(release):
    issued = AUTHORITY.issue_cert(NAME)
    chain, key = issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()
    put(release, "Secret", "tls", stringData={"tls.crt": chain, "tls.key": key})
    return chain


def put_volume(release):
    """Each node has the same folder, as it would have a network volume."""
    size = {"storage": "1Gi"}
    volume = CLAIM | {"capacity": size, "hostPath": {"path": "/srv/models"}}
    put(release, "PersistentVolume", "models", spec=volume)
    put(release, "PersistentVolumeClaim", "models", spec=CLAIM | {"resources": {"requests": size}})


@pytest.fixture(scope="module")
def expected(built):
    texts = FOOD + FOR_THE_EXPERT
    with Classifier.open(built / "node/srv/models/topics", Settings(device="cpu")) as classifier:
        answers = [classifier.classify(text) for text in texts]
    return dict(zip(texts, map(asdict, answers), strict=True))


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    AUTHORITY.cert_pem.write_to_path(ca := tmp_path_factory.mktemp("tls") / "ca.pem")
    access = {"tls": Tls(ca=ca, server_name=NAME), "api_key": KEY}
    with running_postgres(GATEWAY) as postgres, running_release(cluster) as release:
        put(release, "Secret", "audits", stringData={"url": postgres.url})
        put_keys(release, KEY, OLD_KEY)
        put_certificate(release)
        put_volume(release)
        release.apply(PRODUCTION)
        yield SimpleNamespace(release=release, pods=release.settled(), access=access)


@pytest.fixture(autouse=True)
def no_pod_restarts(site):
    yield
    assert site.release.settled() == site.pods and not any(pod.restarts for pod in site.pods)


def ask(site, pod, text, **options):
    with pod.client(**site.access | options) as client:
        return client.classify(text)


def cgroup(site, pod, name):
    return int(site.release.kubectl("exec", pod.name, "--", "cat", f"/sys/fs/cgroup/{name}"))


def test_a_bert_from_a_volume_answers_as_the_expert_within_the_default_memory(site, expected):
    assert VALUES["resources"]["requests"]["memory"] == "1Gi"
    for pod in site.pods:
        for text in FOR_THE_EXPERT:
            check(answer := ask(site, pod, text, timeout=PATIENCE), expected[text])
            assert answer.escalated and not answer.needs_review
        resident = pod.metrics().values["process_resident_memory_bytes", frozenset()]
        peak = cgroup(site, pod, "memory.peak")
        print(f"{pod.name}: {resident / 1e6:.0f} MB resident, and a peak of {peak / 1e6:.0f} MB")
        assert resident < GIB and peak < 4 * GIB


def test_the_governor_reads_the_limit_of_the_containers_cgroup(site):
    """The node has 6 GiB."""
    for pod in site.pods:
        ask(site, pod, "今天的汤很热，我们跑步", timeout=PATIENCE)
        metrics = pod.metrics()
        resident = metrics.values["process_resident_memory_bytes", frozenset()]
        limit = resident / metrics.total("memory_utilization_ratio")
        assert limit == pytest.approx(4 * GIB, rel=0.05)
        assert cgroup(site, pod, "memory.max") == 4 * GIB


def test_rules_keys_and_the_certificate_change_with_no_restart(site, expected, tmp_path):
    def admits(pod, key):
        try:
            return bool(ask(site, pod, SURE, api_key=key))
        except ClientError as error:
            assert error.code.name == "UNAUTHENTICATED"
            return False

    def state(pod):
        certificate = ssl.get_server_certificate((pod.host, PORT))
        rule = ask(site, pod, SURE + "优惠券").rule_id
        return rule, admits(pod, OLD_KEY), admits(pod, NEW_KEY), certificate

    release = site.release
    (words := tmp_path / "ads.txt").write_text("优惠券\n", "utf-8")
    rules = [{"id": "ads", "label": "sport", "any_file": "ads.txt", "always": True}]
    food = {text: {expected[text]["model_version"]: expected[text]} for text in FOOD}
    assert {state(pod)[:3] for pod in site.pods} == {("", True, False)}
    with checked_traffic("headless", release.client(**site.access), food):
        list_flag = f"--set-file=wordLists.ads\\.txt={words}"
        release.apply({"version": 3, "rules": rules}, "--reuse-values", list_flag)
        put_keys(release, KEY, NEW_KEY)
        changed = "ads", False, True, put_certificate(release)
        in_time(lambda: {state(pod) for pod in site.pods} == {changed})


def test_a_gate_that_tightens_on_one_replica_tightens_on_the_other(site):
    def is_held_back(pod):
        answer = ask(site, pod, SURE)
        assert answer.label == "food"
        return answer.review_reason is ReviewReason.TIGHTENED

    first, second = site.pods
    assert not is_held_back(first) and not is_held_back(second)
    rows = mislabelled(
        [row for row in topic_rows(90, seed=3) if row.label == "food"], lambda _: True
    )
    with first.client(**site.access) as client:
        for row in rows:
            client.feedback(client.classify(row.text, skip_expert=True), row.label)
    in_time(lambda: is_held_back(second))
    assert not second.metrics().total("feedback_total")
    with second.client(**site.access) as client:
        assert client.reopen()
    in_time(lambda: not is_held_back(first))
