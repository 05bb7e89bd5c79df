"""A real Prometheus scrapes a real server under load, labelled as the operator would label it."""

import json
import math
import re
from contextlib import suppress
from itertools import count
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from glyphgate_client import Client, ClientError
from loadtest.processes import start
from tests.deploy.chart import CHART, dashboard
from tests.deploy.pod import Pod
from tests.deploy.programs import ROOT, free_ports, once_up

pytestmark = pytest.mark.tools

TEXTS = ["房间很干净，服务也很好。", "质量太差，我要退款。", "还行吧，说不上好也说不上坏", "hello"]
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
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    pod = Pod(folder, {"drain": {"delaySeconds": 0}})
    target = {"targets": [f"127.0.0.1:{pod.ports['metrics']}"], "labels": LABELS}
    scrape = {"job_name": "glyphgate", "scrape_interval": "1s", "static_configs": [target]}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [scrape]}))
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
            client.classify_many(TEXTS + [f"{text}{next(serial)}" for text in TEXTS])
            client.classify(TEXTS[0])
            with suppress(ClientError):
                client.classify("")
            return prometheus.series("changes(glyphgate_tokens_total[1m]) >= 3")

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


def test_the_adapter_finds_the_queue_of_a_pod(prometheus):
    [rule] = yaml.safe_load((ROOT / "deploy" / "prometheus-adapter.yaml").read_text())["rules"][
        "custom"
    ]
    [found] = prometheus.series(rule["seriesQuery"])
    fields = {"Series": found["__name__"], "LabelMatchers": 'namespace="default"', "GroupBy": "pod"}
    query = re.sub(r"<<\.(\w+)>>", lambda field: fields[field[1]], rule["metricsQuery"])
    assert prometheus.series(query) == [{"pod": "glyphgate-0"}]
