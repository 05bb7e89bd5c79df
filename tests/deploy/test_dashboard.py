"""A real Prometheus scrapes a real server under load, labelled as the operator would label it."""

import json
import math
import re
import shutil
from contextlib import suppress
from itertools import count
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from glyphgate_client import Client, ClientError
from loadtest.processes import free_ports, start
from tests.deploy.chart import CHART, dashboard
from tests.deploy.pod import Pod
from tests.deploy.programs import ROOT, once_up
from tests.support.models import topic_rows

pytestmark = pytest.mark.tools

EVERY_FEATURE = {
    "drain": {"delaySeconds": 0},
    "models": {
        "paths": ["live"],
        "volume": {"emptyDir": {}},
        "shadows": {"topics": {"path": "shadow"}},
    },
    "replicaCount": 1,
    "auditShare": 1,
    "journal": {"enabled": True, "volume": {"emptyDir": {}}},
    "settings": {"shadow-share": 1},
}
BUSY = 'changes(glyphgate_shadow_texts_total{result="agree"}[1m]) >= 3'
BROKEN = 'ALERTS{alertname="GlyphgatePromiseBroken",alertstate="firing"}'
VARIABLES = {"$namespace": ".*", "$job": ".*", "$__rate_interval": "1m"}
LABELS = {"namespace": "default", "pod": "glyphgate-0"}


class Prometheus:
    def __init__(self, port):
        self._port = port

    def series(self, query):
        """The labels of each series that has a number."""
        url = f"http://127.0.0.1:{self._port}/api/v1/query?{urlencode({'query': query})}"
        with urlopen(url, timeout=30) as response:
            found = json.load(response)["data"]["result"]
        return [row["metric"] for row in found if math.isfinite(float(row["value"][1]))]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, pair_bundle):
    folder = tmp_path_factory.mktemp("prometheus")
    pod = Pod(folder, EVERY_FEATURE)
    (folder / "models" / "shadow").symlink_to(pair_bundle)
    manifest = shutil.copytree(pair_bundle, folder / "models" / "live") / "manifest.json"
    stored = json.loads(manifest.read_text("utf-8"))
    own = {key: stored["gate"][key] for key in ("target_error", "promised_error")}
    stored["gate"]["by_label"] = {"food": own}  # so that a label has a promise of its own
    manifest.write_text(json.dumps(stored))
    target = {"targets": [f"127.0.0.1:{pod.ports['metrics']}"], "labels": LABELS}
    scrape = {"job_name": "glyphgate", "scrape_interval": "1s", "static_configs": [target]}
    rules = {
        "rule_files": [str(CHART / "files" / "alerts.yaml")],
        "global": {"evaluation_interval": "1s"},
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [scrape], **rules}))
    [port] = free_ports(1)
    flags = (
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    prometheus, serial = Prometheus(port), count()

    with (
        pod.started(),
        start(["prometheus", *flags]) as process,
        Client(pod.address) as client,
    ):

        def load_until_scraped():
            rows = topic_rows(30, seed=next(serial))
            for answer in client.classify_many(row.text for row in rows):
                client.feedback(answer, "sport")
            client.classify(rows[0].text)
            with suppress(ClientError):
                client.classify("")
            return prometheus.series(BUSY) and prometheus.series(BROKEN)

        once_up(process, load_until_scraped)
        yield prometheus


@pytest.mark.parametrize("panel", dashboard()["panels"], ids=lambda panel: panel["title"])
def test_every_query_returns_data_with_the_labels_of_its_legend(prometheus, panel):
    for target in panel["targets"]:
        query = re.sub(r"\$\w+", lambda found: VARIABLES[found[0]], target["expr"])
        series = prometheus.series(query)
        assert series, query
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= series[0].keys()


def test_the_alerts_read_series_that_the_server_has(prometheus):
    alerts = (CHART / "files" / "alerts.yaml").read_text()
    selectors = set(re.findall(r"glyphgate_\w+\{.*?\}", alerts))
    assert selectors
    assert [selector for selector in selectors if not prometheus.series(selector)] == []


def test_wrong_audits_raise_the_alert(prometheus):
    assert [found["model"] for found in prometheus.series(BROKEN)] == ["topics"]


def test_the_adapter_finds_the_queue_of_a_pod(prometheus):
    [rule] = yaml.safe_load((ROOT / "deploy" / "prometheus-adapter.yaml").read_text())["rules"][
        "custom"
    ]
    [found] = prometheus.series(rule["seriesQuery"])
    fields = {"Series": found["__name__"], "LabelMatchers": 'namespace="default"', "GroupBy": "pod"}
    query = re.sub(r"<<\.(\w+)>>", lambda field: fields[field[1]], rule["metricsQuery"])
    assert prometheus.series(query) == [{"pod": "glyphgate-0"}]
