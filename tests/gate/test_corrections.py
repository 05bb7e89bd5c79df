import json
import shutil

import pytest

from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.prediction import GateStep, Source
from glyphgate.settings import Settings
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.commands import invoke
from tests.support.serving import eventually

LONG = "米饭面条，饺子汤菜。" * 80


def corrected(bundle, path, content, **settings):
    path.write_text(content, encoding="utf-8")
    return Classifier.open(bundle, Settings(device="cpu", corrections=path, **settings))


def test_a_whole_text_gets_its_label_over_the_model_and_the_rules(learnt_bundle, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(
        "version: 2\nrules: [{id: a, label: food, any: 饺, always: true, review: true}]", "utf-8"
    )
    content = f"text,label\n{LONG},Sport\nHello,weather\n 餃子 ,sport\n饺子,sport\n米饭汤菜,sport\n"
    texts = [LONG, "ｈｅｌｌｏ", "饺 子", "米饭汤菜", "饺子汤"]
    with corrected(learnt_bundle, tmp_path / "a.csv", content, rules=rules, audit_share=1) as model:
        *mended, other = model.classify_many(texts)
        assert model.explain("hello").step is GateStep.CORRECTION
    assert [answer.label for answer in mended] == ["sport", "weather", "sport", "sport"]
    for answer in mended:
        assert (answer.source, answer.confidence) == (Source.CORRECTION, 1)
        assert (answer.ranking[0].label, answer.ranking[0].probability) == (answer.label, 1)
        assert not (answer.needs_review or answer.audit or answer.rule_id or answer.evidence)
    assert other.source is Source.RULE
    flags = "--model", learnt_bundle, "--corrections", tmp_path / "a.csv"
    assert json.loads(invoke("classify", "hello", *flags, "--json"))["label"] == "weather"
    assert "correction" in invoke("explain", "hello", *flags)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("饺子,spam", 'row 2: label "spam" is not one of food'),
        ("饺子,", "row 2: the label is empty"),
        ("饺子,food\n餃子,sport", "row 3: row 2 gives the same text another label"),
        ('饺子,"[""food"", ""sport""]"', "exactly one"),
    ],
)
def test_a_row_that_cannot_be_followed_is_named(learnt_bundle, tmp_path, rows, cause):
    with pytest.raises(DataError, match=cause):
        corrected(learnt_bundle, tmp_path / "a.csv", f"text,label\n{rows}\n")


@pytest.mark.parametrize(
    "content", ["text,label\n饺子,food\n".encode("gb18030"), "句子,答案\n饺子,food\n".encode()]
)
def test_a_file_that_would_need_a_flag_gets_advice_that_works(learnt_bundle, tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(DataError, match=r"No flag applies .* save it as UTF-8"):
        Classifier.open(learnt_bundle, Settings(device="cpu", corrections=path))


@pytest.mark.parametrize(("name", "none"), [("a.csv", "text,label\n"), ("a.jsonl", "[]\n")])
def test_an_empty_file_is_refused_and_one_that_says_none_is_not(
    learnt_bundle, tmp_path, name, none
):
    for content in "", "\ufeff \r\n":
        with pytest.raises(DataError, match="is empty"):
            corrected(learnt_bundle, tmp_path / name, content)
    with corrected(learnt_bundle, tmp_path / name, none) as model:
        assert model.classify("米饭汤菜").source is not Source.CORRECTION


def test_answers_never_replace_the_corrections(tmp_path):
    (path := tmp_path / "a.csv").write_text(content := "text,label\nhello,negative\n")
    with pytest.raises(DataError, match="is also the input"):
        invoke("classify", "hello", "--corrections", path, "--out", path)
    assert path.read_text() == content


@pytest.mark.long
def test_a_server_follows_a_queue_as_it_is_filled_in(serve, pair_bundle, learnt_bundle, tmp_path):
    def save(label):
        rows = f"text,label,receipts\n足球游泳,{label},a\n'=1,sport,b\n好,,c\n很好,negative,d\n"
        (tmp_path / "queue.csv").write_text(rows, encoding="utf-8")

    save("")
    flags = "--corrections", tmp_path / "queue.csv", "--workers", 2
    server = serve("--model", pair_bundle, "--model", learnt_bundle, *flags)
    assert server.classify("足球游泳").escalated
    assert server.classify("=1", model="learnt").source == pb.SOURCE_CORRECTION
    save("food")
    eventually(lambda: server.classify("足球游泳").source == pb.SOURCE_CORRECTION)
    (tmp_path / "queue.csv").unlink()
    eventually(lambda: server.metric("reload_failing", kind="corrections"))
    answer = server.classify("足球游泳")
    assert (answer.label, answer.escalated) == ("food", False)


@pytest.mark.long
def test_a_shadow_with_other_labels_starts_and_an_emptied_file_drops_nothing(
    serve, learnt_bundle, tmp_path
):
    manifest = shutil.copytree(learnt_bundle, tmp_path / "renamed") / "manifest.json"
    manifest.write_text(manifest.read_text("utf-8").replace('"sport"', '"games"'), "utf-8")
    (lexicon := manifest.with_name("lexicon.tsv")).write_bytes(
        lexicon.read_bytes().replace(b"sport", b"games")
    )
    (path := tmp_path / "a.csv").write_text("text,label\n米饭,sport\n", "utf-8")
    trials = "--shadow", f"topics={manifest.parent}", "--canary", f"topics={manifest.parent}:0"
    server = serve("--model", learnt_bundle, "--corrections", path, *trials)
    path.write_text("")
    eventually(lambda: server.metric("reload_failing", kind="corrections"))
    assert server.classify("米饭").source == pb.SOURCE_CORRECTION
