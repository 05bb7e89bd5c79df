"""The key `numerals`, which reads Chinese numerals as digits."""

import random
from pathlib import Path

import pytest

from glyphgate.gate.rules.counts import RuleCounts
from glyphgate.gate.rules.idle_keys import idle_keys
from glyphgate.gate.rules.rule_set import RuleSet
from tests.gate.readings import LABELS
from tests.gate.rules.written import rule

STORED = Path(__file__).parents[2] / "formats" / "rules" / "v4.yaml"
FORMS = (
    *("0０〇零⓪○", "1①一壹幺㈠㊀⑴❶", "2二贰貳两兩㈡⒉", "3三叁參㈢㊂", "4四肆㈣⒋𝟒"),
    *("5五伍㈤⑸", "6六陆陸㊅", "7七柒㈦", "8八捌㊇", "9九玖㊈"),
)


def found(text, **fields):
    matches = RuleSet([rule(version=4, numerals=True, **fields)]).matches(text)
    return sorted({text[start:end] for match in matches for start, end in match.spans()})


def test_a_stored_file_finds_a_number_in_mixed_numerals():
    rules = RuleSet.load(STORED, LABELS)
    [(row, [match])] = rules.always(
        ["三天了", "进群五5七㈢2肆0㊈", "二十三万五千六百七十八"]
    ).items()
    assert row == 1 and list(match.spans()) == [(2, 10)] and rules.version == "35231cb2fdb2"


def test_any_mix_of_forms_is_the_number_that_it_spells():
    chance = random.Random(0)
    for _ in range(30):
        number = "".join(chance.choices("0123456789", k=9))
        one, other = ("".join(chance.choice(FORMS[int(at)]) for at in number) for _ in range(2))
        for key, sought in ("any", number), ("regex", number), ("any", other), ("regex", other):
            assert found(f"加\u200b群{one}吧", **{key: sought}) == [one]
        assert found(f"加群{number}吧", any=other) == [number]


@pytest.mark.parametrize(
    ("fields", "text", "expected"),
    [
        ({"regex": r"(\d\W?){8,}"}, "五 5-七.㈢ 2 肆 0 ㊈", ["五 5-七.㈢ 2 肆 0 ㊈"]),
        ({"any": "12345", "gaps": True}, "一.二.3.肆.⑤", ["一.二.3.肆.⑤"]),
        ({"any": "110"}, "一一〇〇", []),
        ({"regex": r"加一下\d{4}"}, "加一下五5七3", ["加一下五5七3"]),
        ({"regex": r"[一-龥]{2}\d{4}"}, "进群五5七3", ["进群五5七3"]),
        ({"regex": r"\d{4}", "all": "一起"}, "一起来五5七3", ["一起", "五5七3"]),
        ({"any": "三星"}, "123三星", ["三星"]),
        ({"regex": r"\d{8}", "unless": "一直"}, "单号12345678一直没到", []),
        ({"regex": r"\d{8}", "except": "一直"}, "单号1234567一直没到", []),
    ],
)
def test_numerals_work_with_the_other_keys(fields, text, expected):
    assert found(text, **fields) == expected


def test_only_the_rule_with_the_key_reads_numerals_and_priority_still_holds():
    wide = rule("wide", version=4, regex=r"\d{4}", numerals=True, priority=1)
    rules = RuleSet([rule("narrow", version=4, regex=r"\d{4}", priority=2), wide])
    first = rules.fallback(["五5七3", "好", "5573 一"])
    assert {row: match.rule.id for row, [match] in first.items()} == {0: "wide", 2: "narrow"}


def test_rules_check_counts_what_the_key_adds_and_says_where_it_is_idle():
    counts = RuleCounts(RuleSet.load(STORED, LABELS))
    for text in "五5七㈢2肆0㊈", "55732409", "三天了":
        counts.add(text, None)
    assert counts.by_rule["long-number"].fires == 2
    assert counts.by_key["long-number", "numerals"].fires == 1
    assert "numerals does nothing" in next(idle_keys(rule(version=4, any="假货", numerals=True), 4))
    assert not list(idle_keys(rule(version=4, any="三八", numerals=True), 4))
