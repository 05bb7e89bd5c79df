"""A pretrained model's bundle, as stored in format 2. Nothing here needs transformers."""

import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.classifier import Classifier
from glyphgate.errors import BundleError, SettingsError
from glyphgate.settings import Settings
from glyphgate.text.normalize import TextBatch
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.pretrained import STORED
from tests.support.serving import eventually

BUNDLE, CPU = STORED / "bundle", Settings(device="cpu", cache_size=0)
AWKWARD = st.text("今天我们雨 helowrd\n\u200b\ufe0f\u0301，😀𠮷\ud83d", max_size=150)


@pytest.fixture(scope="module")
def model():
    with Classifier.open(BUNDLE, CPU) as opened:
        yield opened


def test_the_stored_bundle_gives_the_answers_that_it_gave(model):
    for text, scores in json.loads((STORED / "answers.json").read_bytes()).items():
        assert model.classify(text).scores == pytest.approx(scores, abs=0.005)


def test_offsets_count_characters_of_the_text_as_sent(model):
    tokenizer = pickle.loads(pickle.dumps(model.bundle.tokenizer))
    texts = ["雨", "😀今天\u200b  helloworld"]
    tokens, joined = tokenizer.tokenize(TextBatch(texts, tokenizer.normalization)), "".join(texts)
    pieces = [joined[begin:end] for begin, end in zip(tokens.begins, tokens.ends, strict=True)]
    assert pieces == ["", "雨", "", "😀", "今天", "\u200b", "hello", "world"]
    assert tokens.unknown.nonzero()[0].tolist() == [1]


@given(st.lists(AWKWARD.map("雨".__add__), min_size=1, max_size=3))
def test_windows_cover_any_text_and_its_neighbours_change_nothing(model, texts):
    for text, answer in zip(texts, model.classify_many(texts, "any:food"), strict=True):
        assert model.classify(text, "any:food").scores == pytest.approx(answer.scores, abs=1e-6)
        assert (answer.windows[0].start, answer.windows[-1].end) == (0, len(text))
        assert all(a.start <= b.start <= a.end for a, b in pairwise(answer.windows))


def test_a_window_holds_tokens_and_not_characters(model):
    assert len(model.classify("今天" * 61).windows) == 1
    spans = [(window.start, window.end) for window in model.classify("今天" * 100).windows]
    assert spans == [(0, 122), (76, 200)]


def test_explain_hides_whole_tokens_and_shows_no_heads(model):
    text = "今天 hello 下雨"
    found = model.explain(text)
    assert [text[one.start : one.end] for one in found.influences] == ["今天", "hello", "下", "雨"]
    assert all(one.weight for one in found.influences) and not found.heads


def test_the_attention_gate_is_refused_with_the_reason():
    with pytest.raises(SettingsError, match=r"pretrained model.*use --gate calibrated"):
        Classifier.open(BUNDLE, Settings(device="cpu", gate="attention"))


def test_a_larger_model_states_a_higher_cost_before_it_has_run(model, classifier):
    manifest = model.bundle.manifest
    base = manifest.pretrained.model_copy(update={"layer_weights": 85_000_000})
    bundle = replace(model.bundle, manifest=manifest.model_copy(update={"pretrained": base}))
    costly, cheap = (OnnxBackend.open(one, "cpu", CPU).costs for one in (bundle, classifier.bundle))
    assert costly.seconds(512) > 30 * cheap.seconds(512)
    assert costly.efficient_tokens < cheap.efficient_tokens


def test_a_cpu_reads_no_float_matrices_and_checks_the_tokenizer(tmp_path):
    folder = shutil.copytree(BUNDLE, tmp_path / "bundle")
    (folder / "weights.fp32.safetensors").unlink()
    Classifier.open(folder, CPU).close()
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(BundleError, match=r"tokenizer\.json: does not match"):
        Bundle.open(folder)


def test_evaluate_leaves_out_the_attention_gate_and_imports_no_training_library(dev, tmp_path):
    blocked = "torch", "transformers", "huggingface_hub", "onnx"
    program = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import glyphgate.__main__"
    flags = dev, "--model", BUNDLE, "--device", "cpu", "--html", tmp_path / "page.html"
    out = subprocess.check_output([sys.executable, "-c", program, "evaluate", *flags], text=True)
    for report in out, (tmp_path / "page.html").read_text(encoding="utf-8"):
        assert "Calibrated gate" in report and "ttention" not in report


def test_it_is_served_beside_our_encoder_with_kserve_rules_and_reloads(
    serve, model, small_bundle, tmp_path
):
    from glyphgate.server.grpc.inference import open_inference_pb2 as kserve

    folder, text = shutil.copytree(BUNDLE, tmp_path / "bundle"), "hello，今天吃饺子"
    server = serve("--model", folder, "--model", small_bundle, "--device", "cpu")
    expected = model.classify(text)
    assert dict(server.classify(text).scores) == pytest.approx(expected.scores, abs=1e-6)
    assert server.classify(text, model="topics").model == "topics"
    assert server.stub.Explain(pb.ExplainRequest(text=text)).influences[0].end == len("hello")

    tensor = {"name": "text", "datatype": "BYTES", "shape": [1]}
    tensor["contents"] = {"bytes_contents": [text.encode()]}
    request = kserve.ModelInferRequest(model_name="subwords", inputs=[tensor])
    outputs = server.kserve.ModelInfer(request).outputs
    [label] = (one.contents.bytes_contents[0] for one in outputs if one.name == "label")
    assert label.decode() == expected.label

    rules = "rules:\n  - {id: mine, label: food, any: [饺子], always: true}\n"
    (folder / "rules.yaml").write_text(rules, encoding="utf-8")
    [evidence] = eventually(lambda: server.classify(text).evidence)
    assert (evidence.rule_id, text[evidence.start : evidence.end]) == ("mine", "饺子")
