"""`--map`, on rows, rules and a bundle's answers."""

import json
from dataclasses import replace

import numpy as np
import pytest

from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.task import Task
from glyphgate.errors import SettingsError
from glyphgate_export.exporting.rule_files import copy_rules
from tests.support.commands import invoke
from tests.support.models import WORDS, save_rows, topic_rows

MERGE = "--map", "sport=outdoors", "--map", "weather=outdoors"
SWAPPED = {"food": "food", "sport": "weather", "weather": "Outdoors"}


@pytest.fixture
def rows(tmp_path):
    """Right only once sport and weather are one label. Some have the new name already."""
    swapped = [replace(row, label=SWAPPED[row.label]) for row in topic_rows(60, seed=9)]
    return save_rows(tmp_path / "rows.jsonl", swapped)


def test_evaluate_merges_the_rows_the_answers_and_the_rules(learnt_bundle, rows, tmp_path):
    command = "evaluate", rows, "--model", learnt_bundle, *MERGE, "--json"
    report = json.loads(invoke(*command))["calibrated"]
    assert [one["label"] for one in report["labels"]] == ["food", "outdoors"]
    assert report["confusion"] == [[20, 0], [0, 40]]
    rule = 'rules: [{id: all, label: outdoors, regex: ".", always: true}]'
    (tmp_path / "rules.yaml").write_text(rule)
    ruled = json.loads(invoke(*command, "--rules", tmp_path / "rules.yaml"))["calibrated"]
    assert ruled["confusion"] == [[0, 20], [0, 40]]


def test_compare_merges_the_rows_and_the_answers(learnt_bundle, rows):
    models = ("--model", learnt_bundle) * 2
    report = json.loads(invoke("compare", rows, *models, *MERGE, "--json"))
    assert report["old"]["accuracy"]["value"] == 1 and report["passes"]
    assert [one["answers"] for one in report["labels"]] == [[20, 20], [40, 40]]


def test_a_merged_label_holds_where_any_of_its_old_labels_does():
    merge, chosen = LabelMap({"food": "weather"}), np.array([[1, 0, 0], [1, 1, 1], [0, 0, 0]], bool)
    task = Task.of(list(WORDS), multi_label=True)
    assert merge.task(task).labels == ["weather", "sport"]
    assert merge.choices(task, chosen).tolist() == [[True, False], [True, True], [False, False]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["food"], "give OLD=NEW"),
        (["food=sport", "sport=play"], "both an old name and a new one"),
        (["fod=sport"], 'has the label "fod"'),
        (["food=sport", "weather=sport"], "only one label"),
    ],
)
def test_a_map_that_cannot_be_meant_is_refused(learnt_bundle, rows, flags, cause):
    with pytest.raises(SettingsError, match=cause):
        invoke("evaluate", rows, "--model", learnt_bundle, *(f"--map={one}" for one in flags))


def test_a_rule_file_keeps_all_but_its_old_labels(tmp_path):
    content = (
        "\ufeff# 体育 sport\r\nrules:\r\n- id: sport\r\n  label: &same {}  # 球\r\n"
        "  any: [sport]\r\n- {{id: b, label: *same, any: 雨}}\r\n"
        "- {{id: c, label: {}, any: 雪}}\r\n"
    )
    (source := tmp_path / "old.yaml").write_bytes(content.format("sport", "'weather'").encode())
    merge = LabelMap({"sport": "户外: 1", "weather": "户外: 1"})
    copy_rules(source, tmp_path, ["food", "户外: 1"], merge)
    assert (tmp_path / "rules.yaml").read_bytes().decode() == content.format(*['"户外: 1"'] * 2)


@pytest.mark.parametrize(
    ("flags", "after"),
    [
        (["a=n"], ["n", "n/x", "n/x/1", "ab/x"]),
        (["a/x=ab/y"], ["a", "ab/y", "ab/y/1", "ab/x"]),
        (["a=n", "a/x/1=m"], ["n", "n/x", "m", "ab/x"]),
        (["a=a/other"], ["a/other", "a/x", "a/x/1", "ab/x"]),
    ],
)
def test_a_branch_moves_with_all_that_is_below_it(flags, after):
    moves = LabelMap.parse(flags).with_levels("/")
    assert list(map(moves, ["a", "a/x", "a/x/1", "ab/x"])) == after == list(map(moves, after))


def test_rules_follow_a_moved_branch_and_a_chain_of_moves_is_refused(tmp_path):
    moves, rules = LabelMap.parse(["a=n"]).with_levels("/"), tmp_path / "old.yaml"
    rules.write_text('rules: [{id: all, label: a/x, regex: "."}]')
    (bundle := tmp_path / "bundle").mkdir()
    copy_rules(rules, bundle, ["n/x", "b/y"], moves)
    assert 'label: "n/x"' in (bundle / "rules.yaml").read_text()
    with pytest.raises(SettingsError, match="both an old name and a new one"):
        LabelMap.parse(["a=b/x", "b=c"]).with_levels("/").rename([], ["a/1", "b/2"])
