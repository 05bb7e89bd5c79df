"""Export holds each graph to PyTorch at three shapes; these check that it does, and can fail."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.task import Task
from glyphgate.classifier import Classifier
from glyphgate.errors import ExportError
from glyphgate.text.vocabulary import SPECIALS
from glyphgate_export.exporting.exits import plan_exits, texts_for_exits
from glyphgate_export.exporting.parity import check_parity
from glyphgate_export.exporting.reference import Answers
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.graphs import embedding
from glyphgate_export.graphs.twin import open_twin
from tests.support.models import export_untrained, topic_rows
from tests.support.packed import assert_agrees, random_windows

OPTIONS = {
    "sinusoidal": {},
    "learnt": {"positions": "learnt"},
    "rope": {"positions": "rope"},
    "rope, even heads": {"positions": "rope", "head_size": 4},
    "alibi": {"positions": "alibi"},
    "temperature": {"attention_temperature": 0.5},
    "local window": {"attention_window": 3},
    "local alibi": {"attention_window": 3, "positions": "alibi"},
    "one block": {"blocks": 1},
    "five blocks": {"blocks": 5},
    "shortest": {"max_length": 8},
    "wide LSTM input": {"lstm_input": None},
    "wide LSTM input, looked up": {"lstm_input": None, "lstm_size": 4},
    **{
        f"interpolated {kind}": {"positions": kind, "interpolated_from": 24}
        for kind in ("sinusoidal", "learnt", "rope", "alibi")
    },
}


@pytest.mark.long
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_each_encoder_option_agrees_with_pytorch_in_a_plain_session(tmp_path, options):
    bundle = export_untrained(tmp_path / "bundle", **{"max_length": 64} | options)
    encoder, opened = load_source(bundle).encoder, Bundle.open(bundle)
    if options.get("positions") in ("rope", "alibi") or "attention_window" in options:
        assert opened.manifest.packed is None
    else:
        windows = random_windows(opened, [1, encoder.config.max_length, 5])
        assert_agrees(open_twin(opened), opened, windows)
    session = onnxruntime.InferenceSession(
        str(bundle / "model.fp32.onnx"), providers=["CPUExecutionProvider"]
    )
    random, room = np.random.default_rng(1), encoder.config.max_length - 1
    for sizes in ([0], [2, 7, 5, 1], [room, 4]):
        ids, lengths = SPECIALS.pad_batch(
            [random.integers(1, 40, size, np.int32) for size in sizes]
        )
        names = ["probabilities", "attention"]
        probabilities, attention = session.run(names, {"ids": ids, "lengths": lengths})
        with torch.no_grad():
            expected = encoder(torch.from_numpy(ids), torch.from_numpy(lengths))
        np.testing.assert_allclose(probabilities, expected.logits[-1].softmax(1), atol=1e-4)
        np.testing.assert_allclose(attention, expected.attention[-1][:, :, 0], atol=1e-4)


def test_a_graph_that_disagrees_leaves_no_bundle(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "CONTEXT_SCALE", 2.0)
    with pytest.raises(ExportError, match="disagrees with PyTorch"):
        export_untrained(tmp_path / "bundle")
    assert list(tmp_path.iterdir()) == []


def test_int8_may_move_an_unsure_model_further_than_a_sure_one():
    def check(precision, probability, shift):
        expected, found = (
            Answers(np.array([[p, 1 - p]]), np.zeros(1)) for p in (probability, probability - shift)
        )
        return check_parity("graph", precision, found, expected, "PyTorch", Task(["a", "b"]))

    assert check("int8", 0.7, 0.03).same_labels == 1
    for case in ("int8", 0.99, 0.03), ("int8", 0.7, 0.07), ("fp16", 0.7, 0.03):
        with pytest.raises(ExportError, match="disagrees"):
            check(*case)


def test_the_fp16_graph_is_valid_multiplies_in_fp16_and_normalizes_in_fp32(small_bundle):
    onnx.checker.check_model(small_bundle / "model.fp16.onnx", full_check=True)
    graph = onnx.shape_inference.infer_shapes(onnx.load(small_bundle / "model.fp16.onnx")).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}

    def types_of(kind):
        return [types[node.output[0]] for node in graph.node if node.op_type == kind]

    assert set(types_of("LayerNormalization")) == {onnx.TensorProto.FLOAT}
    # The classifier, and the LSTMs' table, which is made once at load.
    assert types_of("MatMul").count(onnx.TensorProto.FLOAT) == 2


def test_the_first_stage_prepares_every_matrix_when_it_loads(small_bundle, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    stage = str(small_bundle / "stage1.int8.onnx")
    onnxruntime.InferenceSession(stage, options, providers=["CPUExecutionProvider"])
    graph = onnx.load(tmp_path / "loaded.onnx", load_external_data=False).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}

    def matrices(kind):
        return [shapes.get(node.input[1]) for node in graph.node if node.op_type == kind]

    assert matrices("LSTM") == [[1, 4 * 8, 6]] * 2
    assert matrices("MatMul") == [None, None]  # the scores and the weighted sum
    assert len(matrices("MatMulIntegerToFloat")) == 7 and all(matrices("MatMulIntegerToFloat"))


def test_exits_open_as_far_as_agreement_with_full_depth_allows():
    def answers(shares):
        return Answers(np.stack([1 - shares, shares], axis=1), np.zeros(len(shares)))

    random, task = np.random.default_rng(0), Task(["no", "yes"])
    first = random.uniform(0, 1, 5000)
    last = np.where(abs(first - 0.5) < 0.1, random.uniform(0, 1, 5000), first)
    plan = plan_exits({1: answers(first), 4: answers(last)}, task, 0)
    assert 0.59 < plan.thresholds[1] < 0.61 and plan.agreement >= 0.998
    outweighed = np.tile([0.0, 30.0], (5000, 1))
    assert plan_exits({1: answers(first), 4: answers(last)}, task, outweighed).shares[1] > 0.99
    assert plan_exits({1: answers(last[:50]), 4: answers(last[:50])}, task, 0).shares == {
        1: 0,
        4: 1,
    }


def test_a_running_model_does_not_depend_on_its_files(tmp_path):
    bundle = export_untrained(tmp_path / "bundle")
    with Classifier.open(bundle) as model:
        before = model.classify("今天下雨")
        for file in bundle.glob("*.safetensors"):
            file.write_bytes(b"")
        assert model.classify("今天下雨") == before


def test_a_few_hundred_texts_are_enough_to_open_an_exit():
    texts = [row.text for row in topic_rows(400)]
    made = texts_for_exits(texts, room=20)
    assert len(made) == len(set(made)) > 1500 and max(map(len, made)) == 20
    assert all(any(piece in text for text in texts) for piece in made[::50])
