"""Keeps a local Spark or Ray to loopback. By default both listen on every address."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadtest.processes import HOST, REPOSITORY

_SPARK = {
    "spark.master": "local[1,2]",  # one core, and two tries for each task
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@contextmanager
def local_variables() -> Iterator[dict[str, str]]:
    """For the process that starts an engine. All that the engine stores goes when this ends."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        conf = "".join(f"{key} {value}\n" for key, value in _SPARK.items())
        Path(home, "spark-defaults.conf").write_text(conf)
        # Without this file Ray asks the clouds' metadata addresses, even if it reports no usage.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield {
            "HOME": home,
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY), os.environ.get("PYTHONPATH", "")]),
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_CONF_DIR": home,
            "SPARK_LOCAL_DIRS": home,
            "SPARK_LOCAL_IP": HOST,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means loopback only
        }


def start_ray() -> None:
    """One core for the actor, and one for the tasks that read and write."""
    import ray

    if not Path("~/ray_bootstrap_config.yaml").expanduser().exists():
        raise RuntimeError("start this process with local_variables()")
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=500_000_000)
