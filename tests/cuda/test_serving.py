"""The real server and ONNX Runtime's real CUDA provider, on a stand-in that computes nothing.

This shows neither numerics nor speed. With -s it prints the memory that the manual gives.
"""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from grpc import StatusCode

from glyphgate.bundle.loading import EXAMPLE_BUNDLE, Bundle, read_manifest
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.cuda.programs import fallbacks, run_on, server_on
from tests.cuda.standin import GIB, ILLEGAL_ADDRESS, Card
from tests.support.pretrained import STORED
from tests.support.serving import RunningServer, eventually, failure

pytestmark = pytest.mark.tools

MIB = 2**20
RELEASED = Path(__file__).parents[1] / "formats/v1/bundle"
CHARACTERS = "米饭面条饺子汤菜足球篮排跑步游泳晴阴雨雪风雾冷热"


@pytest.fixture(scope="module", params=["example", "released", "pretrained", "pretrained, packed"])
def bundle(request, tmp_path_factory):
    """The two that earlier releases stored have only a padded graph."""
    stored = {"example": EXAMPLE_BUNDLE, "released": RELEASED, "pretrained": STORED / "bundle"}
    if request.param in stored:
        return stored[request.param]
    from glyphgate_export.exporting.model_files import write_manifest
    from glyphgate_export.exporting.packing import with_packed_graph

    folder = shutil.copytree(stored["pretrained"], tmp_path_factory.mktemp("packed") / "bundle")
    write_manifest(folder, with_packed_graph(Bundle.open(folder), pytest.fail).manifest)
    return folder


@pytest.fixture(scope="module")
def largest_batch(bundle, new_card):
    """The nodes that it ran, and the bytes that it needs with the weights."""
    card = new_card()
    done = run_on(card, "tests.cuda.one_batch", bundle)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), card.peak


@dataclass
class Rig:
    card: Card
    server: RunningServer
    window: int

    @property
    def ceiling(self):
        return self.server.metric("batch_size_limit")

    def send(self, count, length=None, calls=1, model=""):
        """Full windows by default. Every text must be answered."""

        def call(seed):
            chance, size = random.Random(seed), length or self.window - 2
            texts = ["".join(chance.choices(CHARACTERS, k=size)) for _ in range(count)]
            request = pb.BatchClassifyRequest(texts=texts, model=model)
            results = self.server.stub.BatchClassify(request, timeout=120).results
            assert [result.WhichOneof("outcome") for result in results] == ["prediction"] * count

        with ThreadPoolExecutor(calls) as callers:
            list(callers.map(call, range(calls)))

    def send_until(self, reached, *traffic, **options):
        eventually(lambda: self.send(*traffic, **options) or reached(), timeout=120)


@pytest.fixture(scope="module")
def shared_rig(bundle, new_card):
    card = new_card()
    card.busy_microseconds = 2000
    flags = "--calm-batches", 1, "--batch-size-step", 48, "--hang-timeout", 1
    with server_on(card, "--model", bundle, *flags) as server:
        manifest = read_manifest(bundle)
        assert bool(fallbacks(server)) == (manifest.packed is None)
        yield Rig(card, server, manifest.windows.length)


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.card.neighbour = shared_rig.card.error = 0
    lines = shared_rig.server.process.log().splitlines()
    assert [line for line in lines if not line.startswith("{")] == []


def test_only_a_padded_graphs_shapes_are_worked_out_on_the_host(bundle, largest_batch):
    nodes, _ = largest_batch
    if read_manifest(bundle).packed:
        assert all(node["on_gpu"] for node in nodes) and len(nodes) <= 80
    assert [node for node in nodes if not node["on_gpu"] and node["bytes"] > 64] == []
    assert "MemcpyToHost" not in {node["kind"] for node in nodes}
    assert sum(node["on_gpu"] for node in nodes) > 20


def test_the_arena_holds_little_more_than_the_largest_batch_needs(rig, largest_batch):
    _, need = largest_batch
    rig.send_until(lambda: rig.ceiling == 512, 128, calls=2)
    rig.send(128, calls=2)
    allocations = rig.card.allocations
    for count, length in [(128, None), (37, None), (512, 40), (200, 300), (1, 5)]:
        rig.send(count, length, calls=2)
    print(f"\nneeds {need / GIB:.2f} GiB, holds {rig.card.held / GIB:.2f}")
    assert need / 2 < rig.card.held <= rig.card.peak <= 3 * need
    assert rig.card.allocations == allocations


def test_a_batch_that_does_not_fit_is_split_and_the_ceiling_recovers(rig, largest_batch):
    _, need = largest_batch
    rig.card.neighbour = rig.card.size - rig.card.held  # pressure, which empties the arena
    rig.send_until(lambda: rig.card.held < need / 8, 1, 5)
    rig.card.neighbour = 0
    rig.send_until(lambda: rig.ceiling >= 128, 1, 5)
    rig.card.neighbour = rig.card.size - rig.card.held - need // 32
    before = rig.server.metric("oom_total")
    rig.send(64)
    assert rig.server.metric("oom_total") > before and rig.ceiling < 128
    rig.card.neighbour = 0
    rig.send_until(lambda: rig.ceiling >= 128, 1, 5)


def test_a_batch_for_which_cublas_has_no_memory_is_split_too(rig):
    before, rig.card.cublas_refusals = rig.server.metric("oom_total"), 1
    rig.send(8, 20)
    assert (rig.server.metric("oom_total"), rig.card.cublas_refusals) == (before + 1, 0)


def test_a_sticky_error_gives_no_answer_and_asks_for_a_restart(rig):
    rig.card.error = ILLEGAL_ADDRESS
    assert failure(rig.server.classify, "雨").code() == StatusCode.INTERNAL
    eventually(lambda: rig.server.http("/readyz")[0] == rig.server.http("/livez")[0] == 503)
    assert "an illegal memory access" in rig.server.process.log()


def test_a_neighbour_leaves_the_ceiling_alone_and_our_own_pressure_halves_it(new_card):
    card = new_card()
    card.neighbour = 72 * GIB
    with server_on(card) as server:
        rig, ceilings = Rig(card, server, 512), set()
        for _ in range(3):
            rig.send(64)
        allocations = card.allocations
        for _ in range(10):
            rig.send(64, 40)
            ceilings.add(rig.ceiling)
        assert ceilings == {256} and card.allocations == allocations

        card.neighbour = 0
        eventually(lambda: server.metric("memory_utilization_ratio") < 0.5)  # readings are cached
        rig.send(1, 5)
        card.size = int(card.held / 0.85)
        rig.send_until(lambda: rig.ceiling < 256, 8)
        assert (rig.ceiling, server.metric("oom_total")) == (128, 0)


def test_one_limit_holds_for_all_models_and_through_a_reload(new_card, tmp_path):
    card, limit = new_card(), 256 * MIB
    second = shutil.copytree(EXAMPLE_BUNDLE, tmp_path / "second")
    flags = "--model", EXAMPLE_BUNDLE, "--model", second, "--arena-limit", limit
    with server_on(card, *flags) as server:
        rig = Rig(card, server, 512)
        for model in ("reviews", "second"):
            rig.send(64, model=model)
        with (second / "manifest.json").open("a") as manifest:
            manifest.write("\n")
        rig.send_until(lambda: server.metric("reloads_total", result="ok"), 64)
        rig.send(64, model="second")
        assert server.metric("oom_total") > 0 == server.metric("reloads_total", result="failed")
    assert limit / 2 < card.peak < limit + MIB
