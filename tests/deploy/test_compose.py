import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.deploy.chart import CHART
from tests.deploy.programs import ROOT, run

pytestmark = pytest.mark.tools


@pytest.mark.parametrize(
    ("files", "target"), [(["compose.yaml"], "cpu"), (["compose.yaml", "compose.gpu.yaml"], "gpu")]
)
def test_compose_publishes_on_loopback_and_mounts_files_that_exist(files, target):
    flags = [f"--file={ROOT / 'deploy' / name}" for name in files]
    services = json.loads(run("docker-compose", *flags, "config", "--format=json"))["services"]
    assert services["glyphgate"]["build"]["target"] == target
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        binds = [volume for volume in service.get("volumes", []) if volume["type"] == "bind"]
        assert all(Path(volume["source"]).is_file() for volume in binds)
    assert urlsplit(services["glyphgate"]["environment"]["GLYPHGATE_LEDGER"]).hostname in services


def test_prometheus_accepts_its_config_and_finds_the_alerts(tmp_path):
    shutil.copy(ROOT / "deploy" / "prometheus.yaml", tmp_path)
    shutil.copy(CHART / "files" / "alerts.yaml", tmp_path)
    assert "rules found" in run("promtool", "check", "config", tmp_path / "prometheus.yaml")
