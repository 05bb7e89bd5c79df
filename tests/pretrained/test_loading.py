import json
import shutil
import sys

import pytest

from glyphgate.errors import BundleError, SettingsError
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.pretrained.loading import load_classifier, load_encoder
from tests.support.pretrained import save_tiny_model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "bert")


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_a_classifier_has_its_labels_and_a_window_that_its_positions_hold(kind, tmp_path):
    loaded = load_classifier(save_tiny_model(tmp_path, kind))
    assert (loaded.labels, loaded.max_length) == (["food", "sport", "weather"], 64)
    inputs = loaded.tokenizer("雨" * 99, truncation=True, max_length=64, return_tensors="pt")
    assert loaded.model(**inputs).logits.shape == (1, 3)


def test_a_bare_encoder_can_be_fine_tuned_but_not_exported(tmp_path):
    save_tiny_model(tmp_path, labels=None)
    with pytest.raises(BundleError, match=r"not a trained sequence classifier.*train DATA --from"):
        load_classifier(tmp_path)
    loaded = load_encoder(tmp_path, ["no", "yes"], blocks=1)
    assert (loaded.labels, len(loaded.model.bert.encoder.layer)) == (["no", "yes"], 1)
    with pytest.raises(SettingsError, match="--blocks: give 1 to 2"):
        load_encoder(tmp_path, ["no", "yes"], blocks=3)


def test_a_classifier_can_be_fine_tuned_for_other_labels(saved):
    assert load_encoder(saved, ["no", "yes"]).model.classifier.out_features == 2


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("config.json", "it has no config.json"),
        ("model.safetensors", "no file named model.safetensors"),
        ("tokenizer*", "it has no tokenizer"),
    ],
)
def test_a_missing_file_is_named(folder, lost, message):
    for path in folder.glob(lost):
        path.unlink()
    with pytest.raises(BundleError, match=message):
        load_classifier(folder)


def test_another_architecture_is_refused_by_name_and_its_code_never_runs(folder):
    (folder / "custom.py").write_text("raise SystemExit('it ran')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = dict.fromkeys(
        ["AutoConfig", "AutoModelForSequenceClassification"], "custom.Model"
    )
    (folder / "config.json").write_text(json.dumps(config))
    assert type(load_classifier(folder).model).__name__ == "BertForSequenceClassification"
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "chatglm"}))
    with pytest.raises(BundleError, match="the architecture chatglm is not supported"):
        load_classifier(folder)


def test_without_the_hub_a_name_says_to_give_a_folder(saved, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(BundleError, match=r"no such folder, and the Hugging Face hub.*its folder"):
        load_classifier("example/absent")


def test_without_transformers_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SettingsError, match=r"\.\[pretrained\]"):
        load_classifier("any")


def test_an_adapter_is_refused_with_the_step_that_merges_it(tmp_path):
    pytest.importorskip("transformers")
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    for load in load_encoder, lambda folder, _: open_source(folder):
        with pytest.raises(BundleError, match=r"LoRA.*merge_and_unload"):
            load(tmp_path, ["no", "yes"])


def test_a_folders_own_tokenizer_is_used_and_saved_whatever_its_class_says(folder, tmp_path):
    expected = load_classifier(folder).tokenizer("米饭 hello").input_ids
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config["tokenizer_class"] = "RobertaTokenizer"
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    load_encoder(folder, ["no", "yes"]).tokenizer.save_pretrained(folder)
    assert load_classifier(folder).tokenizer("米饭 hello").input_ids == expected


def test_a_vocabulary_without_capitals_reads_them_in_lower_case_when_it_is_trained(folder):
    definition = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    definition["normalizer"]["lowercase"] = False
    (folder / "tokenizer.json").write_text(json.dumps(definition), "utf-8")
    as_trained = load_classifier(folder).tokenizer
    assert as_trained.unk_token_id in as_trained("米饭QQ").input_ids
    load_encoder(folder, ["no", "yes"]).tokenizer.save_pretrained(folder)
    assert load_classifier(folder).tokenizer("米饭QQ").input_ids == as_trained("米饭qq").input_ids


def test_a_sigmoid_model_without_a_problem_type_can_be_declared_one(saved):
    assert not open_source(saved).task.multi_label
    assert open_source(saved, multi_label=True).task.multi_label
