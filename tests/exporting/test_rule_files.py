import shutil

import pytest

from glyphgate.errors import ExportError
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate_export.exporting.rule_files import copy_rules


def write_rules(folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("兼职\n刷单\n", "utf-8")
    (folder / "mine.yaml").write_text(
        f"version: 2\nrules: [{{id: a, label: ad, any_file: {name}}}]"
    )
    return folder / "mine.yaml"


def test_word_lists_travel_into_a_bundle_and_through_no_link(tmp_path):
    bundle, elsewhere = tmp_path / "bundle", tmp_path / "elsewhere"
    bundle.mkdir(), elsewhere.mkdir()
    (bundle / "lists").symlink_to(elsewhere)
    copy_rules(write_rules(tmp_path / "source", "lists/ads.txt"), bundle, ["ad"])
    shutil.rmtree(tmp_path / "source")
    assert RuleSet.load(bundle / "rules.yaml", ["ad"]).rules[0].listed == ["兼职", "刷单"]
    assert not any(elsewhere.iterdir())


@pytest.mark.parametrize(("name", "cure"), [("../ads.txt", "move it"), ("lexicon.tsv", "rename")])
def test_a_list_that_a_bundle_cannot_hold_is_refused(tmp_path, name, cure):
    with pytest.raises(ExportError, match=cure):
        copy_rules(write_rules(tmp_path / "source", name), tmp_path / "bundle", ["ad"])
