"""The chart with its default values, through what a cluster does to Pods."""

import json
from contextlib import contextmanager

import pytest

from glyphgate import __version__
from tests.nodes.build import PREVIOUS, REPOSITORY, REVIEWS
from tests.nodes.replicas import PATIENCE, in_time, running_release
from tests.nodes.traffic import checked_traffic

pytestmark = pytest.mark.slow
VALUES = {"image": {"repository": REPOSITORY}}


@pytest.fixture
def release(cluster):
    with running_release(cluster) as release:
        yield release


@pytest.fixture(scope="module")
def answers(built):
    """By release, in the order of `REVIEWS`."""
    return json.loads((built / "answers.json").read_text())


@pytest.fixture(scope="module")
def expected(answers):
    return {
        text: {answer["model_version"]: answer for answer in by_release}
        for text, *by_release in zip(REVIEWS, *answers.values(), strict=True)
    }


@contextmanager
def through_both_services(release, expected):
    with (
        checked_traffic("headless", release.client(), expected) as traffic,
        checked_traffic("cluster IP", release.client("glyphgate"), expected),
    ):
        yield traffic


def on_both_nodes(pods):
    return {pod.node for pod in pods} == {"node1", "node2"}


def test_no_call_fails_in_an_upgrade_from_the_previous_release_and_its_rollback(
    release, built, answers, expected
):
    def check_serves(version):
        pods = release.settled()
        assert {(pod.image, pod.restarts) for pod in pods} == {(f"{REPOSITORY}:{version}-cpu", 0)}
        assert traffic.go_on() == {answers[version][0]["model_version"]}
        return pods

    release.apply(VALUES, chart=built / "previous/helm/glyphgate")
    release.settled()
    with through_both_services(release, expected) as traffic:
        release.apply({}, "--reuse-values")
        assert on_both_nodes(check_serves(__version__))
        release.helm("rollback")
        check_serves(PREVIOUS)


def test_no_call_fails_in_a_drain_which_a_crashing_pod_does_not_block(release, expected):
    def drain():
        release.kubectl("drain", "node2", "--delete-emptydir-data", timeout=PATIENCE)

    release.apply(VALUES)
    assert on_both_nodes(release.settled())
    assert '"label": "positive"' in release.helm(
        "test", "--logs", "--timeout=10m", timeout=PATIENCE
    )
    release.kubectl("delete", "pod", "glyphgate-test")
    try:
        with through_both_services(release, expected):
            drain()
            assert {(pod.node, pod.restarts) for pod in release.settled()} == {("node1", 0)}

        release.kubectl("uncordon", "node2")
        release.helm("uninstall", "--wait", timeout=PATIENCE)
        release.apply(VALUES | {"settings": {"batch-size": 0}})
        crashed = "--output=jsonpath={.items[*].status.containerStatuses[*].lastState.*.exitCode}"
        in_time(
            lambda: release.kubectl("get", "pods", "--field-selector=spec.nodeName=node2", crashed)
        )
        drain()
        assert not release.read("pods?fieldSelector=spec.nodeName%3Dnode2")["items"]
    finally:
        release.kubectl("uncordon", "node2")


def test_with_a_node_killed_the_client_is_answered_within_30_seconds(
    release, cluster, nodes, expected
):
    release.apply(VALUES)
    assert on_both_nodes(release.settled())
    with checked_traffic("headless", release.client(), expected) as traffic:
        traffic.go_on()
        nodes[1].kill()
        try:
            cluster.kubectl(
                "wait",
                "node/node2",
                "--for=condition=Ready=Unknown",
                "--timeout=10m",
                timeout=PATIENCE,
            )
            traffic.go_on()
        finally:
            nodes[1].start()
            nodes[1].wait_until_ready(cluster)
        [back] = [pod for pod in release.settled() if pod.node == "node2"]
        in_time(lambda: back.metrics().total("predictions_total"))
    assert traffic.longest_silence() < 30
