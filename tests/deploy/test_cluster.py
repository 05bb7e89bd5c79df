from urllib.error import HTTPError

import pytest

from tests.deploy.chart import EVERYTHING, render
from tests.deploy.cluster import control_plane
from tests.deploy.release import Release
from tests.support.serving import eventually

pytestmark = pytest.mark.tools

FORMS = {
    "cpu": {},
    "cpu-scaled": {
        "autoscaling": {"enabled": True},
        "models": {"paths": ["."], "volume": {"persistentVolumeClaim": {"claimName": "models"}}},
    },
    "gpu": {"gpu": {"enabled": True}},
    "gpu-everything": EVERYTHING,
}


def operator_kind(kind):
    """Lets the API server store the kind. Without the operator's schema, any field passes."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        for kind in "ServiceMonitor", "PrometheusRule":
            cluster.call(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", operator_kind(kind)
            )
        runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
        cluster.call("/apis/node.k8s.io/v1/runtimeclasses", runtime)
        yield cluster


@pytest.fixture
def release(cluster):
    return Release(cluster)


@pytest.mark.parametrize("form", FORMS)
def test_the_chart_installs_upgrades_and_rolls_back_with_its_pods_admitted(release, form):
    release.apply(FORMS[form])
    first = release.template()
    assert eventually(release.images) == {first["spec"]["containers"][0]["image"]}

    release.apply(FORMS[form] | {"image": {"tag": "next"}})
    eventually(lambda: "glyphgate:next" in release.images())

    release.helm("rollback")
    assert release.template() == first
    # The other Pods stay: with no node, none becomes ready to take their place.
    eventually(lambda: release.revisions().get("3") == first["spec"]["containers"][0]["image"])
    assert release.admit(render(FORMS[form])["Pod-test"])["status"]["phase"] == "Pending"


@pytest.mark.parametrize("way", ["--server-side=true", "--server-side=false"])
def test_turning_autoscaling_on_and_later_upgrades_keep_the_running_pods(release, way):
    scaled = {"autoscaling": {"enabled": True}}
    release.apply({"replicaCount": 4}, way)
    for _ in range(2):
        release.apply(scaled, way)
        assert release.replicas() == 4
    release.scale(6)
    for _ in range(2):
        release.apply(scaled, way)
        assert release.replicas() == 6


def test_a_rollback_leaves_the_replica_count_to_the_autoscaler(release):
    for _ in range(3):
        release.apply({"autoscaling": {"enabled": True}})
    release.scale(6)
    release.helm("rollback")
    assert release.replicas() == 6


def test_the_namespace_refuses_a_pod_that_is_not_restricted(release):
    lax = render({"securityContext": {"allowPrivilegeEscalation": True}})
    with pytest.raises(HTTPError) as refusal:
        release.admit(lax["Pod-test"])
    assert "violates PodSecurity" in refusal.value.read().decode()


def test_a_change_of_rules_restarts_no_pod(release):
    release.apply({"rules": []})
    first = release.template()
    release.apply({"rules": EVERYTHING["rules"]})
    assert "退款" in release.read("configmaps/glyphgate-rules")["data"]["rules.yaml"]
    assert release.template() == first


@pytest.fixture
def placed(cluster, release):
    """Adds Nodes that have no kubelet, by their cores and zones, and gives where two Pods go."""

    def placed(nodes):
        pool = {"pool": release.namespace}
        for number, (cores, zone) in enumerate(nodes):
            name = f"{release.namespace}-{number}"
            labels = pool | {"kubernetes.io/hostname": name}
            labels |= {"topology.kubernetes.io/zone": zone} if zone else {}
            room = {"cpu": cores, "memory": f"{4 * cores}Gi", "pods": 100}
            node = {"metadata": {"name": name, "labels": labels}, "status": {"capacity": room}}
            cluster.call("/api/v1/nodes", node)
        release.apply({"nodeSelector": pool, "tolerations": [{"operator": "Exists"}]})

        def both():
            names = [pod["spec"].get("nodeName") for pod in release.read("pods")["items"]]
            return len(names) == 2 and all(names) and names

        return sorted(int(name[-1]) for name in eventually(both))

    return placed


def test_replicas_take_different_nodes_where_nodes_have_no_zone(placed):
    assert placed([(64, None), (2, None)]) == [0, 1]


def test_replicas_take_different_zones(placed):
    assert placed([(64, "a"), (64, "a"), (4, "b")])[1] == 2
