"""A new version beside the old: `compare`, a canary, a shadow and a reload."""

import json
import shutil

import pytest

from glyphgate.bundle.loading import Bundle
from glyphgate.errors import SettingsError
from glyphgate.server.grpc.inference.open_inference_pb2 import ModelInferRequest
from glyphgate_client import Client
from tests.support.commands import invoke
from tests.support.models import save_rows, topic_rows
from tests.support.serving import eventually

ROWS = topic_rows(300, seed=9)


@pytest.fixture(scope="module")
def forgetful(tmp_path_factory, learnt_bundle):
    """It was trained on from rows without `weather`. With it comes what `train` said."""
    folder = tmp_path_factory.mktemp("forgetful")
    rows = save_rows(folder / "rows.jsonl", [r for r in topic_rows(90, 4) if r.label != "weather"])
    said = invoke("train", rows, "--init", learnt_bundle, "--out", folder / "run", "--steps", 2)
    dev = folder / "run" / "held-out.jsonl"
    invoke("export", folder / "run", "--dev", dev, "--out", folder / "new", "--name", "topics")
    return folder / "new", said


def compared(data, old, new, code, *flags):
    return invoke("compare", data, "--model", old, "--model", new, *flags, code=code)


def test_compare_passes_a_model_against_itself_and_stops_a_worse_one(
    learnt_bundle, small_bundle, tmp_path
):
    data = save_rows(tmp_path / "rows.jsonl", ROWS)
    same = json.loads(compared(data, learnt_bundle, learnt_bundle, 0, "--json"))
    assert (same["verdict"], same["difference"]["value"], same["flips"]) == ("same", 0, [])
    worse = json.loads(compared(data, learnt_bundle, small_bundle, 4, "--json"))
    assert worse["difference"]["high"] < 0
    assert worse["difference"]["value"] == pytest.approx((worse["mended"] - worse["broken"]) / 300)
    assert "is better" in compared(data, small_bundle, learnt_bundle, 0)


def test_without_labels_it_shows_the_differences_and_a_lost_label_still_stops(
    learnt_bundle, forgetful, tmp_path
):
    (tmp_path / "texts.txt").write_text("<b>晴阴雨雪风雾冷热\n米饭面条\n", encoding="utf-8")
    page = tmp_path / "page.html"
    said = compared(tmp_path / "texts.txt", learnt_bundle, forgetful[0], 4, "--html", page)
    assert "lost labels: weather" in " ".join(said.split()).replace('"', "")
    assert "&lt;b&gt;晴阴" in page.read_text(encoding="utf-8")
    assert "weather" in forgetful[1] and "warning" in forgetful[1]


def test_evaluate_with_two_models_points_to_compare(learnt_bundle, small_bundle, tmp_path):
    data = save_rows(tmp_path / "rows.jsonl", ROWS)
    with pytest.raises(SettingsError, match="compare"):
        invoke("evaluate", data, "--model", learnt_bundle, "--model", small_bundle)


def test_a_canary_answers_its_share_and_always_the_same_texts(serve, learnt_bundle, small_bundle):
    server = serve("--model", learnt_bundle, "--canary", f"topics={small_bundle}:0.25")
    texts, canary = [row.text for row in ROWS], Bundle.open(small_bundle).version
    with Client(server.address) as client:
        [model] = client.list_models()
        versions = [answer.model_version for answer in client.classify_many(texts)]
        assert server.metric("answers_total", version=canary) == versions.count(canary)
        assert [client.classify(text).model_version for text in texts[:40]] == versions[:40]
    assert (model.canary_version, model.canary_share) == (canary, 0.25)
    assert set(versions) == {model.version, canary} and 50 < versions.count(canary) < 100

    def infer(texts):
        contents = {"bytes_contents": [text.encode() for text in texts]}
        tensor = {"datatype": "BYTES", "shape": [len(texts)], "contents": contents}
        request = ModelInferRequest(inputs=[tensor], outputs=[{"name": "model_version"}])
        response = server.kserve.ModelInfer(request)
        each = [one.decode() for one in response.outputs[0].contents.bytes_contents]
        return set(response.model_version.split(",")), each

    assert infer(texts) == (set(versions), versions)
    assert infer([texts[versions.index(canary)]]) == ({canary}, [canary])


def test_a_shadow_answers_nothing_counts_its_agreement_and_reloads(
    serve, learnt_bundle, forgetful, tmp_path
):
    shadow = tmp_path / "shadow"
    shadow.symlink_to(learnt_bundle)
    server = serve("--model", learnt_bundle, "--shadow", f"topics={shadow}", "--shadow-share", 1)

    def counted(result):
        assert server.classify("晴阴雨雪风雾冷热").label == "weather"
        return server.metric("shadow_texts_total", result=result)

    eventually(lambda: counted("agree"))
    assert not counted("differ")
    (tmp_path / "next").symlink_to(forgetful[0])
    (tmp_path / "next").replace(shadow)
    eventually(lambda: counted("differ"))
    [change] = [event for event in server.events() if event.get("labels_lost")]
    assert (change["model"], change["role"], change["labels_lost"]) == (
        "topics",
        "shadow",
        ["weather"],
    )
    assert {Bundle.open(one).version for one in (learnt_bundle, shadow)} < set(
        map(str, change.values())
    )


def test_another_lexicon_withdraws_the_promise_and_one_more_phrase_does_not(
    learnt_bundle, tmp_path
):
    folder = shutil.copytree(learnt_bundle, tmp_path / "copy")
    lines = (folder / "lexicon.tsv").read_text(encoding="utf-8").splitlines()
    (folder / "lexicon.tsv").write_text("\n".join([*lines, "火锅\tfood\t50"]), encoding="utf-8")
    assert Bundle.open(folder).gate.promised_error == 0.03
    (folder / "lexicon.tsv").write_text("\n".join(lines[:20]), encoding="utf-8")
    gate = Bundle.open(folder).gate
    assert gate.promised_error is None and "lexicon" in gate.promise
