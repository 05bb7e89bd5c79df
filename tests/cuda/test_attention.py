"""Which attention kernel ONNX Runtime picks for a pretrained model, by its own report."""

import re

import pytest

from tests.cuda.programs import run_on
from tests.support.models import save_rows, topic_rows
from tests.support.pretrained import save_tiny_model

pytestmark = pytest.mark.tools
T4, H100 = 75, 90


@pytest.fixture(scope="module")
def albert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("albert")
    source = save_tiny_model(folder / "source", "albert", embedding_size=16)
    from glyphgate_export.cli.export import export

    export(source, save_rows(folder / "dev.jsonl", topic_rows(30)), folder / "bundle")
    return folder / "bundle"


@pytest.mark.parametrize(
    ("capability", "graph", "kernel"),
    [(H100, "packed", "FLASH"), (H100, "padded", "EFFICIENT"), (T4, "padded", "EFFICIENT")],
)
def test_attention_is_fused(albert, new_card, capability, graph, kernel):
    card = new_card()
    card.capability = capability
    card.variables["ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO"] = "1"
    done = run_on(card, "tests.cuda.one_batch", albert, graph)
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"SdpaKernel=(\w+)", done.stdout)) == {f"{kernel}_ATTENTION"}
    assert "MemcpyToHost" not in done.stdout
