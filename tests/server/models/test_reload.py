import asyncio
import shutil
import signal
import threading

import pytest

from glyphgate.classifier import Classifier
from glyphgate.errors import OutOfMemory
from glyphgate.server import reload
from glyphgate.server.telemetry.store import MetricStore
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.models import export_untrained
from tests.support.serving import eventually, steady_load


@pytest.fixture(scope="session")
def second_bundle(tmp_path_factory):
    return export_untrained(tmp_path_factory.mktemp("bundles") / "second", "second", seed=1)


def point(link, target):
    """In one step, as Kubernetes swaps a mounted folder's `..data`."""
    link.with_name("..next").symlink_to(target)
    link.with_name("..next").replace(link)


def rule(label):
    return f"rules:\n  - {{id: mine, label: {label}, any: [今天], always: true}}\n"


def test_several_models_answer_by_name_and_the_first_is_the_default(serve, small_bundle, tmp_path):
    twin = shutil.copytree(small_bundle, tmp_path / "twin")
    server = serve("--model", small_bundle, "--model", twin)
    listed = server.stub.ListModels(pb.ListModelsRequest()).models
    assert [model.name for model in listed] == ["topics", "twin"]
    assert [server.classify("雨", model=name).model for name in ("", "twin")] == ["topics", "twin"]


def test_no_call_fails_across_a_reload_and_each_answer_is_one_versions(
    serve, small_bundle, second_bundle, tmp_path
):
    text, expected = "今天下雨，" * 300, {}
    for folder in (small_bundle, second_bundle):
        with Classifier.open(folder) as model:
            expected[model.bundle.version] = model.classify(text).scores
    point(tmp_path / "current", small_bundle)
    server = serve("--model", tmp_path / "current")
    with steady_load(lambda: server.classify(text, model="topics")) as answers:
        point(tmp_path / "current", second_bundle)
        eventually(lambda: answers[-1].model == "second")
    assert {answer.model_version for answer in answers} == set(expected)
    for answer in answers:
        assert dict(answer.scores) == pytest.approx(expected[answer.model_version], abs=1e-5)
    assert server.metric("model_info") == server.metric("model_info", model="second") == 1


def test_a_bad_bundle_is_refused_logged_and_counted_until_it_is_mended(
    serve, small_bundle, tmp_path
):
    weights = shutil.copytree(small_bundle, tmp_path / "model") / "weights.fp16.safetensors"
    server, whole = serve("--model", weights.parent, "--cache-size", 0), weights.read_bytes()
    before = server.classify("今天")
    weights.write_bytes(whole[:100])
    eventually(lambda: server.metric("reload_failing", kind="model"))
    assert server.classify("今天").scores == before.scores
    assert server.metric("reloads_total", kind="model", result="failed") >= 1
    assert weights.name in server.events()[-1]["cause"]
    weights.write_bytes(whole)
    eventually(lambda: not server.metric("reload_failing"))
    assert server.metric("reloads_total", kind="model", result="ok") == 1


def test_mounted_rules_reload_past_the_cache_and_bad_ones_are_refused(
    serve, small_bundle, tmp_path
):
    for label in ("food", "sport", "spelt_wrong"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "rules.yaml").write_text(rule(label), encoding="utf-8")
    point(tmp_path / "..data", "food")
    (tmp_path / "rules.yaml").symlink_to("..data/rules.yaml")
    server = serve("--model", small_bundle, "--rules", tmp_path / "rules.yaml")
    assert server.classify("今天").label == "food"
    point(tmp_path / "..data", "sport")
    eventually(lambda: server.classify("今天").label == "sport")
    point(tmp_path / "..data", "spelt_wrong")
    eventually(lambda: server.metric("reloads_total", kind="rules", result="failed"))
    assert server.classify("今天").label == "sport"


def test_word_lists_reload_and_only_an_empty_list_of_rules_ends_them(serve, small_bundle, tmp_path):
    model = shutil.copytree(small_bundle, tmp_path / "model")
    rules, words = model / "rules.yaml", tmp_path / "words.txt"
    words.write_text("明天", encoding="utf-8")
    fields = f"id: mine, label: food, any_file: '{words}', always: true, review: true"
    rules.write_text(f"version: 2\nrules: [{{{fields}}}]", encoding="utf-8")
    server = serve("--model", model)
    first = server.classify("今天")
    words.write_text("今天", encoding="utf-8")
    eventually(lambda: server.classify("今天").rule_id == "mine")
    answer = server.classify("今天")
    assert answer.needs_review and answer.rules_version not in ("", first.rules_version)
    for cause, damage in {
        "cut short": lambda: rules.write_text("version: 2\nrules:\n"),
        "is gone": rules.unlink,
        "is a link": lambda: rules.symlink_to("nowhere.yaml"),
    }.items():
        damage()
        eventually(lambda cause=cause: cause in server.events()[-1].get("cause", ""))
        assert server.classify("今天").rules_version == answer.rules_version
    (model / "nowhere.yaml").write_text("rules: []")
    eventually(lambda: not server.classify("今天").rules_version)


def test_a_new_version_without_rules_is_refused_until_it_says_that_it_has_none(
    serve, small_bundle, second_bundle, tmp_path
):
    old, new = (shutil.copytree(one, tmp_path / one.name) for one in (small_bundle, second_bundle))
    (old / "rules.yaml").write_text(rule("food"), encoding="utf-8")
    point(tmp_path / "current", old)
    server = serve("--model", tmp_path / "current")
    point(tmp_path / "current", new)
    eventually(lambda: server.metric("reload_failing", kind="model"))
    assert "rules: []" in server.events()[-1]["cause"]
    assert server.classify("今天").rule_id == "mine"
    (new / "rules.yaml").write_text("rules: []")
    eventually(lambda: server.classify("今天").model == "second")
    assert not server.classify("今天").rule_id


def test_a_refused_bundle_holds_no_rules_back(serve, small_bundle, tmp_path):
    model = shutil.copytree(small_bundle, tmp_path / "model")
    (tmp_path / "rules.yaml").write_text(rule("food"), encoding="utf-8")
    server = serve("--model", model, "--rules", tmp_path / "rules.yaml")
    (model / "manifest.json").write_text("{")
    eventually(lambda: server.metric("reload_failing", kind="model"))
    (tmp_path / "rules.yaml").write_text(rule("sport"), encoding="utf-8")
    eventually(lambda: server.classify("今天").label == "sport")
    eventually(lambda: not server.metric("reload_failing", kind="rules"))
    assert server.metric("reload_failing", kind="model")


async def test_an_update_that_failed_for_a_passing_reason_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(reload, "RETRY_SECONDS", 0)
    faults, loaded = [OutOfMemory("full")], []

    def load(kinds):
        if faults:
            raise faults.pop()
        return kinds

    async def apply(update):
        loaded.append(update)

    watch = reload.Watch(lambda: {"model": [tmp_path / "file"]}, load)
    (tmp_path / "file").touch()
    for _ in range(4):
        await watch.poll(apply, MetricStore())
    assert (loaded, watch.failing) == ([{"model"}], set())


async def test_a_model_that_is_slow_to_load_holds_up_no_keys(tmp_path):
    may_finish, loaded, asked = threading.Event(), asyncio.Queue(), asyncio.Event()
    model = reload.Watch(lambda: {"model": [tmp_path / "file"]}, lambda _: may_finish.wait())
    keys = reload.Watch(lambda: {"keys": [tmp_path / "file"]}, lambda kinds: kinds)
    (tmp_path / "file").touch()
    asked.set()
    reloading = asyncio.create_task(
        reload.keep_reloading([[model], [keys]], loaded.put, 0, asked, MetricStore())
    )
    try:
        assert await asyncio.wait_for(loaded.get(), 30) == {"keys"}
    finally:
        may_finish.set()
        reloading.cancel()


def test_sighup_reloads_at_once_and_the_answer_names_the_rules(serve, small_bundle, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(rule("food"), encoding="utf-8")
    server = serve("--model", small_bundle, "--rules", rules, "--reload-interval", 0)
    before = server.classify("今天")
    rules.write_text(rule("sport"), encoding="utf-8")
    server.process.popen.send_signal(signal.SIGHUP)
    eventually(lambda: server.classify("今天").label == "sport")
    assert server.classify("今天").rules_version not in ("", before.rules_version)
