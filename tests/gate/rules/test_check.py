"""Rule files through `glyphgate rules check` and `glyphgate classify`."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from glyphgate.cli.main import app

FILES = Path(__file__).with_name("files")
PRAISE = "房间干净，服务很好，非常满意"
COMPLAINT = "房间太脏，服务很差，非常失望"


def check(*arguments):
    result = CliRunner().invoke(app, ["rules", "check", *map(str, arguments)])
    assert result.exit_code == 0, result.exception
    return result.stdout


def test_it_counts_what_each_rule_mends_and_breaks(tmp_path):
    rules, data = tmp_path / "rules.yaml", tmp_path / "rows.csv"
    rules.write_text(
        "rules:\n- {id: room, label: negative, any: 房间, always: true}\n"
        "- {id: late, label: negative, any: 服务, always: true}\n"
        "- {id: idle, label: negative, any: 虫子}",
        "utf-8",
    )
    rows = f"{PRAISE},positive\n{PRAISE}啊,negative\n{PRAISE}呀,negative\n{COMPLAINT},negative"
    data.write_text("text,label\n" + rows, "utf-8")
    report = json.loads(check(rules, "--data", data, "--json"))
    columns = "fires", "right", "decides", "mends", "breaks"
    counts = [[rule[name] for name in columns] for rule in report["rules"]]
    assert counts == [[4, 3, 4, 2, 1], [4, 3, 0, 0, 0], [0] * 5]
    assert (report["errors_without_rules"], report["errors_with_rules"]) == (2, 1)


def test_it_shows_what_each_key_adds_and_what_that_costs(tmp_path):
    data = tmp_path / "rows.csv"
    rows = "骗子,negative\n你个片纸,negative\n真是la圾,negative\nlaji分类很好,positive\n好,positive"
    data.write_text("text,label\n" + rows, "utf-8")
    arguments = FILES / "cloaked.yaml", "--data", data
    keys = json.loads(check(*arguments, "--json"))["keys"]
    assert {one["key"]: (one["adds"], one["right"], one["harmless"]) for one in keys} == {
        "homophones": (0, 0, 0),
        "gaps": (0, 0, 0),
        "near_sounds": (1, 1, 0),
        "pinyin": (2, 1, 1),
    }
    assert re.search("pinyin +2 +1 +1 +真是【la圾】", check(*arguments))


def test_it_names_keys_that_do_nothing_and_a_line_that_is_left_out():
    said = check(FILES / "regex-gaps.yaml")
    assert '"number": gaps does nothing for regex' in said
    assert '"sound": homophones does nothing for regex' in said
    assert "is valid" not in said
    assert "words-one-long.txt: line 3" in check(FILES / "words-long.yaml")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "except-gaps",
            {"手机又没电，脑残设计": "insult", "正品？不是。假货！": "fake", "真假，货到付款": ""},
        ),
        ("words-json", {"老板是骗子": "listed"}),
        ("words-long", dict.fromkeys(["骗子", "假货", "黑店"], "listed")),
        (
            "styled-forms",
            {"ⓢⓟⓐⓜ": "word", "𝐬𝐩𝐚𝐦": "word", "代办⼾⼝": "word", "号码①②③④⑤⑥": "number"},
        ),
        ("emoji-gaps", dict.fromkeys(["骗👍🏻👍🏻👍🏻子", "骗🇨🇳🇨🇳🇨🇳子", "骗1️⃣子"], "cheat")),
        ("repeats", dict.fromkeys(["加加微微信信", "spaaam"], "contact")),
        ("cloaked", dict.fromkeys(["你个片纸", "真是la圾", "这是嗨店"], "sound")),
    ],
)
def test_reported_texts_get_the_right_rule(name, expected):
    arguments = "classify", "--json", "--rules", str(FILES / f"{name}.yaml"), *expected
    answers = map(json.loads, CliRunner().invoke(app, arguments).stdout.splitlines())
    assert [answer["rule_id"] or "" for answer in answers] == list(expected.values())
