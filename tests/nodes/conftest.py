import os
from pathlib import Path

import pytest

from tests.deploy.cluster import control_plane
from tests.nodes.machines import GATEWAY, Node, cluster_dns, lay_network, running


@pytest.fixture(scope="session")
def built():
    """The folder that `build.py` has filled."""
    if "NODES_FOLDER" not in os.environ:
        pytest.skip("`make test-nodes` runs these")
    return Path(os.environ["NODES_FOLDER"])


@pytest.fixture(scope="session")
def nodes(built):
    lay_network(nodes := [Node(number, built) for number in (1, 2)])
    return nodes


@pytest.fixture(scope="session")
def cluster(built, nodes, tmp_path_factory):
    with (
        control_plane(tmp_path_factory.mktemp("cluster"), GATEWAY, controllers="*") as cluster,
        cluster_dns(cluster),
        running(nodes, cluster, built),
    ):
        for node in nodes:
            node.wait_until_ready(cluster)
        yield cluster
