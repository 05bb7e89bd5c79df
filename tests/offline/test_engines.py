"""Real Spark and Ray on loopback. `make test-slow` installs them; Spark also needs Java."""

import re
import sys
import time
from contextlib import suppress
from datetime import datetime
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from glyphgate.classifier import Classifier
from glyphgate.pipeline.columns import COLUMNS
from glyphgate.settings import Settings
from glyphgate_client import Client
from loadtest.offline.engines import local_variables
from loadtest.processes import start
from tests.offline.tables import BAD, GOOD, SMALL, as_row, roughly, save, topic_texts

pytestmark = pytest.mark.slow
RECIPE = (Path(__file__).parents[2] / "docs/recipes/warehouse.md").read_text(encoding="utf-8")
START = {"spark": "", "ray": "from loadtest.offline.engines import start_ray\nstart_ray()\n"}
JOBS = {
    "spark": """
from pyspark.sql import SparkSession
from glyphgate.spark import classify
spark = SparkSession.builder.config("spark.sql.files.maxPartitionBytes", "4m").getOrCreate()
classify(spark.read.parquet("logs"), "标题,正文", **options).write.parquet("answers")
""",
    "ray": """
import ray
from glyphgate.ray import classify
classify(ray.data.read_parquet("logs"), ["标题", "正文"], **options).write_parquet("answers")
""",
}
# Python runs this in every process, so the test learns which of them load a model.
# With the file `doomed`, the first of those is killed as it begins its third batch.
NOTE_LOADS = """
import os, sys
def doom(parcel):
    label, batches = parcel.label, iter(range(1, 4))
    parcel.label = lambda *given: label(*given) if next(batches) < 3 else os.kill(os.getpid(), 9)
def note(event, arguments):
    if event == "open" and "bundle/manifest.json" in str(arguments[0]) and arguments[1] == "w":
        with open(os.environ["LOADS"], "a") as file:
            print(os.getpid(), file=file)
        if os.path.exists(doomed := os.environ["LOADS"].removesuffix("loads") + "doomed"):
            os.remove(doomed)
            doom(sys.modules["glyphgate.offline.parcel"].Parcel)
sys.addaudithook(note)
"""


@pytest.fixture(params=["spark", "ray"])
def engine(request, tmp_path, monkeypatch):
    require(request.param)
    monkeypatch.chdir(tmp_path)
    return request.param


def require(engine):
    if not find_spec({"spark": "pyspark"}.get(engine, engine)):
        pytest.skip(f"needs the extra {engine}")


def run_job(code):
    Path("sitecustomize.py").write_text(NOTE_LOADS)
    Path("job.py").write_text(code, encoding="utf-8")
    addresses, give_up = set(), time.monotonic() + 600
    with local_variables() as variables:
        variables["PYTHONPATH"] += f":{Path.cwd()}"
        with start([sys.executable, "job.py"], variables | {"LOADS": f"{Path.cwd()}/loads"}) as job:
            while job.popen.poll() is None and time.monotonic() < give_up:
                with suppress(psutil.Error):
                    own = {process.pid for process in job.tree()}
                    sockets = (one for one in psutil.net_connections("tcp") if one.pid in own)
                    addresses |= {one.laddr.ip for one in sockets}
                time.sleep(0.5)
            assert job.popen.poll() == 0, job.log()[-6000:]
    assert all(ip_address(one.removeprefix("::ffff:")).is_loopback for one in addresses), addresses


def loads():
    return list(map(int, Path("loads").read_text().split()))


def answers():
    return pq.read_table("answers").sort_by("id")


def test_the_recipe_answers_as_the_server_does(engine, server):
    texts = [GOOD, BAD, "一般般吧，还行，但是要退货", " ", GOOD * 60, "안녕", "好" * 100_001]
    save("logs/a.parquet", {"id": range(len(texts)), "text": texts})
    Path("my-bundle").symlink_to(Path(__file__).parents[2] / "service/glyphgate/models/reviews")
    [code] = [one for one in re.findall(r"(?s)```python\n(.*?)```", RECIPE) if f".{engine}" in one]
    run_job(START[engine] + code.replace("s3://lake/", ""))
    with Client(server.address) as client:
        served = list(map(as_row, client.classify_many(texts)))
    assert answers().drop_columns(["id", "text"]).to_pylist() == roughly(served)


def test_a_killed_worker_loses_and_repeats_no_row(engine):
    texts = [*topic_texts(79_998), "台风", None]
    for first in range(0, len(texts), 10_000):
        rows = range(first, first + 10_000)
        own = texts[first : rows.stop]
        halves = {
            "标题": [one and one[:3] for one in own],
            "正文": [one and one[3:] for one in own],
        }
        save(f"logs/{first}.parquet", {"id": rows, **halves})
    texts = [f"{one[:3]}\n{one[3:]}" if one else "\n" for one in texts]
    Path("words.txt").write_text("台风", "utf-8")
    Path("r.yaml").write_text(
        "version: 2\nrules: [{id: storm, label: food, any_file: words.txt, always: true}]"
    )
    Path("c.csv").write_text(f'text,label\n"{texts[0]}",weather', "utf-8")
    files = {"rules": "r.yaml", "corrections": "c.csv"}
    given = f"model={str(SMALL)!r}, settings=Settings(**{files}), columns={COLUMNS}"
    Path("doomed").touch()
    prelude = f"from glyphgate.settings import Settings\noptions = dict({given})"
    run_job(START[engine] + prelude + JOBS[engine])
    assert not Path("doomed").exists() and len(loads()) == len(set(loads())) > 1
    with Classifier.open(SMALL, Settings(device="cpu", **files)) as classifier:
        expected = classifier.classify_arrow(pa.array(texts), COLUMNS)
    found = answers()
    assert found["id"].to_pylist() == list(range(len(texts)))
    assert (found["source"][0].as_py(), found["rule_id"][-2].as_py()) == ("correction", "storm")
    for name in COLUMNS:
        assert found[name][::7].to_pylist() == roughly(expected[name][::7].to_pylist()), name


def test_spark_reads_what_the_command_makes_of_its_parts(tmp_path, monkeypatch):
    require("spark")
    monkeypatch.chdir(tmp_path)
    run_job(f"""
import datetime, subprocess, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
query = "select '足球' text, 1 day, timestamp'9999-12-30' until, cast(1.5 as decimal(5, 2)) price"
for name, more in ("a", ""), ("b", ", timestamp_ntz'2026-01-31 08:00' wall"):
    spark.sql(query + more).write.partitionBy("day").parquet(name)
    flags = "--file", name, "--out", name + "-out/", "--columns", {",".join(COLUMNS)!r}
    command = sys.executable, "-m", "glyphgate", "classify", "--model", {str(SMALL)!r}
    subprocess.check_call([*command, *flags])
    before, after = spark.read.parquet(name), spark.read.parquet(name + "-out")
    assert after.select(before.columns).schema == before.schema
    assert after.select(before.columns).collect() == before.collect()
    assert after.first().until == {datetime(9999, 12, 30)!r}
    assert after.first().ranking[0].label == after.first().predicted_label == "sport"
""")
