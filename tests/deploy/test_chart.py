import json
import re

import pytest
import yaml

from glyphgate import __version__
from glyphgate.gate.rules.rule_set import RuleSet
from tests.deploy.chart import CHART, EVERYTHING, VALUES, dashboard, helm, pod_spec, render
from tests.deploy.programs import ROOT

pytestmark = pytest.mark.tools


@pytest.fixture(scope="module")
def default():
    return render({})


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def selects(selector, item):
    return selector.items() <= item["metadata"]["labels"].items()


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_the_chart_passes_lint(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


def test_the_default_release_needs_no_operator(default):
    assert set(default) == {
        "Deployment",
        "Service",
        "Service-headless",
        "PodDisruptionBudget",
        "Pod-test",
    }


@pytest.mark.parametrize(
    ("kubernetes", "policy"), [("1.27.3-gke.1", "AlwaysAllow"), ("1.25.0", None)]
)
def test_an_unready_pod_does_not_block_a_drain_where_kubernetes_can_say_so(kubernetes, policy):
    only = "--show-only=templates/disruption-budget.yaml"
    budget = yaml.safe_load(helm("template", CHART, only, "--kube-version", kubernetes, values={}))
    assert budget["spec"].get("unhealthyPodEvictionPolicy") == policy


def test_the_image_is_this_version_for_the_device(default, everything):
    assert pod_spec(default)["containers"][0]["image"] == f"glyphgate:{__version__}-cpu"
    assert pod_spec(everything)["containers"][0]["image"] == f"team/glyphgate:{__version__}-gpu"


def test_the_root_is_read_only_and_service_links_are_off(everything):
    for spec in pod_spec(everything), everything["Pod-test"]["spec"]:
        assert spec["enableServiceLinks"] is False
        for container in spec["containers"] + spec.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]


def test_a_gpu_rollout_needs_no_spare_gpu(everything):
    spec = pod_spec(everything)
    assert everything["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "--device=cuda" in spec["containers"][0]["args"]
    assert spec["runtimeClassName"] == "nvidia"
    assert {toleration["key"] for toleration in spec["tolerations"]} == {"spot", "nvidia.com/gpu"}


GPU = {"gpu": {"enabled": True}}


@pytest.mark.parametrize(
    ("values", "workers", "requests", "cpu_limit"),
    [
        ({}, None, {"cpu": 1, "memory": "1Gi"}, 2),
        (GPU, "6", {"cpu": 3, "memory": "2304Mi"}, 7),
        (GPU | {"workers": 1}, "1", {"cpu": 1, "memory": "1Gi"}, 2),
        ({"workers": 8}, "8", {"cpu": 8, "memory": "2816Mi"}, 9),
        (GPU | {"resources": {"limits": {"cpu": 1}}}, "1", {"cpu": 1, "memory": "1Gi"}, 1),
        (GPU | {"resources": {"limits": {"cpu": "3500m"}}}, "2", None, "3500m"),
        (GPU | {"resources": {"limits": {"cpu": 16}}}, "6", None, 16),
        (GPU | {"resources": {"limits": {"cpu": None}}}, "6", None, None),
        (GPU | {"resources": None}, "6", None, None),
    ],
)
def test_workers_and_resources_fit_each_other(values, workers, requests, cpu_limit):
    [server] = pod_spec(render(values))["containers"]
    variables = {item["name"]: item["value"] for item in server.get("env", [])}
    assert variables.get("GLYPHGATE_WORKERS") == workers
    assert server["resources"]["limits"].get("cpu") == cpu_limit
    assert requests is None or server["resources"]["requests"] == requests


def test_a_rollout_waits_out_the_dns_cache_also_with_the_values_of_an_older_release(default):
    for objects in default, render({"minReadySeconds": None}):
        assert objects["Deployment"]["spec"]["minReadySeconds"] == VALUES["minReadySeconds"]
    assert render({"minReadySeconds": 0})["Deployment"]["spec"]["minReadySeconds"] == 0


def test_a_mesh_is_told_whether_the_port_is_encrypted(default, everything):
    for name in "Service", "Service-headless":
        assert default[name]["spec"]["ports"][0]["appProtocol"] == "grpc"
        assert everything[name]["spec"]["ports"][0]["appProtocol"] == "tls"


def test_the_grace_period_outlasts_the_drain():
    spec = pod_spec(render({"drain": {"delaySeconds": 20, "timeoutSeconds": 100}}))
    assert {"--drain-delay=20", "--drain-timeout=100"} <= set(spec["containers"][0]["args"])
    assert spec["terminationGracePeriodSeconds"] > 120


def test_an_upgrade_leaves_the_replica_count_to_the_autoscaler(default, everything):
    assert default["Deployment"]["spec"]["replicas"] == 2
    assert "replicas" not in everything["Deployment"]["spec"]


def test_rules_arrive_unchanged_in_a_folder_that_updates(everything):
    stored = yaml.safe_load(everything["ConfigMap-rules"]["data"]["rules.yaml"])
    assert stored == {"version": 1, "rules": EVERYTHING["rules"]}
    assert "subPath" not in json.dumps(pod_spec(everything))


def test_a_rules_file_is_a_values_file():
    rules = yaml.safe_load((ROOT / "examples" / "rules.yaml").read_text(encoding="utf-8"))
    assert yaml.safe_load(render(rules)["ConfigMap-rules"]["data"]["rules.yaml"]) == rules


def test_word_lists_lie_beside_the_rules_that_name_them(tmp_path):
    rule = {"id": "ad", "label": "negative", "any": ["差，很差", "🐶"], "any_file": "ads.txt"}
    values = {"version": 2, "rules": [rule], "wordLists": {"ads.txt": "\ufeff兼职\r\n刷单\n"}}
    for name, content in render(values)["ConfigMap-rules"]["data"].items():
        (tmp_path / name).write_bytes(content.encode())
    rules = RuleSet.load(tmp_path / "rules.yaml", ["negative"])
    assert list(rules.fallback(["刷單", "好", "差，很差", "🐶"])) == [0, 2, 3]


def test_services_select_the_servers_and_not_the_test(everything):
    for name in "Service", "Service-headless":
        selector = everything[name]["spec"]["selector"]
        assert selects(selector, everything["Deployment"]["spec"]["template"])
        assert not selects(selector, everything["Pod-test"])


def test_metrics_are_scraped_once_and_stay_off_the_load_balancer(everything):
    monitor = everything["ServiceMonitor"]["spec"]
    public, headless = everything["Service"], everything["Service-headless"]
    assert selects(monitor["selector"]["matchLabels"], headless)
    assert not selects(monitor["selector"]["matchLabels"], public)
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in headless["spec"]["ports"]]
    assert [port["name"] for port in public["spec"]["ports"]] == ["grpc"]


def test_alerts_select_the_job_that_their_release_is_scraped_as():
    objects = render(EVERYTHING, release="shop")
    job_label = objects["ServiceMonitor"]["spec"]["jobLabel"]
    job = objects["Service-headless"]["metadata"]["labels"][job_label]
    for rule in objects["PrometheusRule"]["spec"]["groups"][0]["rules"]:
        selectors = re.findall(r"glyphgate[_:][\w:]+(\{.*?\})?", rule["expr"])
        assert selectors and all(f'job="{job}",namespace=' in found for found in selectors)


def test_an_alert_can_be_left_out(everything):
    fewer = render(EVERYTHING | {"prometheusRule": {"enabled": True, "without": ["GlyphgateSlow"]}})
    before, after = (
        {
            rule.get("alert") or rule["record"]
            for rule in objects["PrometheusRule"]["spec"]["groups"][0]["rules"]
        }
        for objects in (everything, fewer)
    )
    assert before - after == {"GlyphgateSlow"}


def test_the_dashboard_arrives_unchanged(everything):
    assert json.loads(everything["ConfigMap-dashboard"]["data"]["glyphgate.json"]) == dashboard()


def test_an_empty_list_of_clients_admits_only_the_test():
    objects = render({"networkPolicy": {"enabled": True, "clients": [], "scrapers": []}})
    [rule] = objects["NetworkPolicy"]["spec"]["ingress"]
    [peer] = rule["from"]
    assert selects(peer["podSelector"]["matchLabels"], objects["Pod-test"])


def test_the_longest_release_name_fits():
    names = [item["metadata"]["name"] for item in render({}, release="a" * 53).values()]
    assert max(map(len, names)) <= 63


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 3}, "replicas"),
        ({"replicaCount": -1}, "replicaCount"),
        ({"workers": 0}, "workers"),
        ({"settings": {"workers": 2}}, "set the value workers"),
        ({"gpu": {"enable": True}}, "enable"),
        ({"gpu": {"enabled": "false"}}, "enabled"),
        ({"ports": {"grpc": 99999}}, "grpc"),
        ({"ports": {"grpc": 9090}}, "must differ"),
        ({"autoscaling": {"metric": "gpu"}}, "metric"),
        ({"autoscaling": {"minReplicas": 11}}, "maxReplicas"),
        ({"rules": [{"id": "refund"}]}, "label"),
        ({"settings": {"max_batch_size": 8}}, "max_batch_size"),
        ({"settings": {"drain-timeout": 600}}, "drain.timeoutSeconds"),
        ({"models": {"paths": ["reviews"]}}, "models.volume"),
        ({"models": {"volume": {"emptyDir": {}}}}, "models.paths"),
        ({"journal": {"enabled": True}}, "journal.volume"),
        ({"auditShare": 0.02}, "ledger.secretName"),
        ({"auditShare": 1, "replicaCount": 1, "autoscaling": {"enabled": True}}, "ledger.secret"),
        ({"tls": {"clientCaSecretName": "ca"}}, "tls.secretName"),
        ({"prometheusRule": {"enabled": True}}, "serviceMonitor.enabled"),
        (EVERYTHING | {"prometheusRule": {"enabled": True, "without": ["Slow"]}}, "GlyphgateSlow"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(AssertionError) as refusal:
        render(values)
    assert named in str(refusal.value).partition("\nassert ")[0]


def test_the_ledger_is_a_secret_or_a_file_that_the_pod_can_write():
    def variables(values):
        return pod_spec(render({"auditShare": 0.02} | values))["containers"][0]["env"]

    url = {"secretKeyRef": {"name": "audits", "key": "url"}}
    shared = variables({"ledger": {"secretName": "audits"}})
    assert {"name": "GLYPHGATE_LEDGER", "valueFrom": url} in shared
    alone = {"replicaCount": 1, "journal": {"enabled": True, "volume": {"emptyDir": {}}}}
    assert {"name": "XDG_STATE_HOME", "value": "/journal/.state"} in variables(alone)
    alone |= {"auditShare": 1, "ledger": {"volume": {"persistentVolumeClaim": {"claimName": "a"}}}}
    [server] = pod_spec(render(alone))["containers"]
    [mount] = [one for one in server["volumeMounts"] if one["mountPath"] == "/ledger"]
    assert {"name": "XDG_STATE_HOME", "value": "/ledger"} in server["env"]
    assert not mount.get("readOnly")
    assert {"name": "XDG_STATE_HOME", "value": "/tmp"} in variables({"replicaCount": 1})
