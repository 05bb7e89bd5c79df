import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glyphgate.gate.rules.rule_set import RuleSet
from tests.gate.readings import gate, reading
from tests.gate.rules.written import rule

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def fired(rules, text):
    return [match.rule.id for match in RuleSet(rules).matches(text)]


@pytest.mark.parametrize(
    ("fields", "hit", "miss"),
    [
        ({"any": ["退货", "退款"]}, "我要退款", "我要退"),
        ({"all": ["头发", "菜里"]}, "菜里有头发", "头发很顺"),
        ({"any": ["慢", "迟"], "all": ["快递"]}, "快递迟了", "上菜慢"),
        ({"any": "退货", "unless": "不用退货"}, "退货", "退货？不用退货"),
        ({"regex": r"等了\d+个?小时"}, "等了２个小时", "等了一会"),
        ({"regex": "等了", "any": "小时"}, "等了一小时", "等了一会"),
        ({"any": "ＷiFi，差"}, "wi\u200bFI,差", "wifi差"),
        ({"regex": "好吗？$"}, "这叫好吗?", "这叫好"),
        ({"regex": r"差[。！]\（ＯK\）"}, "差.(ok)", "差x(ok)"),
        ({"regex": r"\p{Han}\D"}, "好a", "好1"),
        ({"any": "垃圾", "homophones": True}, "真是辣鸡", "真是腊肉"),
        ({"any": "垃圾"}, "垃圾", "辣鸡"),
        ({"any": "银行", "homophones": True}, "引航", "引号"),
        ({"any": "加v信", "homophones": True}, "家V新", "家w新"),
        ({"any": "退货", "unless": "不退", "homophones": True}, "推货", "步推货"),
    ],
)
def test_a_rule_matches_what_its_fields_say(fields, hit, miss):
    assert fired([rule(**fields)], hit) == ["rule"]
    assert fired([rule(**fields)], miss) == []


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("gap", ["\n", "\r\n", "\r", "\v", "\f", "\x85", "\u2028", "\u2029", "\t"])
def test_a_phrase_does_not_run_from_one_line_or_cell_into_the_next(version, gap):
    assert fired([rule(any="很差", version=version)], f"服务好得很{gap}差点就不想走了") == []


@pytest.mark.parametrize("unseen", "\u3164\uffa0\u115f\u1160\u17b4\u180b\U0001d173\U000e0fff\0\1")
def test_an_invisible_character_hides_no_phrase(unseen):
    assert fired([rule(any="退货")], f"退{unseen}货") == ["rule"]
    assert fired([rule(any=f"退{unseen}货")], "退货") == ["rule"]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("(?m)^退订$", "你好\r\n退订\r\n谢谢", "你好\n退订吧"),
        ("^退订$", "\n退订\r\n", "你好\n退订"),
        (r"好\r\n差\t了", "好\r\n差\t了", "好差了"),
        (r"好\r?\n差", "好\r\n差", "好差"),
        (r"加[\u4e00-\u9fa5]{0,3}微信", "加我的微信", "加a微信"),
        (r"加[一-龥]微信", "加們微信", "加a微信"),
        (r"好[^\u4E00-\u9FA5]", "好！", "好的"),
        (r"\u5dee\uff01\x{3002}", "差！。", "差！a"),
        (r"\ud83d\ude00\U0001F600\u{1f600}", "😀😀😀", "😀😀"),
        (r"[\uff10-\uff19][Ａ-Ｚ]", "１b", "b1"),
        (r"[^\x00-\x7f][\x{80}-\x{10ffff}]", "好的", "好a"),
        (r"\\u4e00[\]\-]", r"\u4e00-", "一-"),
        (r"[]a-c\d-][[:digit:]]", "]1", "d1"),
        (r"\Q差？.\E", "差?.", "差?a"),
    ],
)
def test_a_pattern_means_what_people_write(version, pattern, hit, miss):
    assert fired([rule(regex=pattern, version=version)], hit) == ["rule"]
    assert fired([rule(regex=pattern, version=version)], miss) == []


@pytest.mark.parametrize(
    ("fields", "hit", "shown", "miss"),
    [
        ({"any": "假货", "except": "不是假货"}, "耳机是假货，充电器倒不是假货", "假货", "不是假货"),
        ({"regex": "假.", "except": "不是假"}, "不是假货" * 40 + "是假的", "假的", "不是假货"),
        ({"regex": "^假.$", "except": "货真"}, "假货", "假货", "假的货真"),
        ({"any": "退货", "gaps": True}, "要退 .货", "退 .货", "退了货"),
        ({"any": "退货", "gaps": True}, "退👨‍👩‍👧‍👦货", "退👨‍👩‍👧‍👦货", "退.....货"),
        ({"any": "很差", "gaps": True}, "很\t差", "很\t差", "好得很\n差点"),
        ({"any": "c++", "gaps": True}, "学C + +吧", "C + +", "维生素c"),
        ({"any": "🐶", "gaps": True}, "是🐶", "🐶", "是狗"),
        ({"any": "垃圾", "gaps": True, "homophones": True}, "辣*雞", "辣*雞", "辣的鸡"),
        ({"any": "脑残", "except": "电脑参数", "homophones": True}, "脑惨", "脑惨", "电脑参数"),
        ({"any": "sm"}, "玩SM吗", "SM", "no smoking"),
        ({"any": "110"}, "打110吧", "110", "1100元"),
        ({"any": "qq"}, "qq12345", "qq", "éqq"),
        ({"any": "sm", "whole_words": False}, "no smoking", "sm", "s m"),
        ({"any": "退货"}, "我要退貨", "退貨", "退"),
        ({"any": "頭髮"}, "有头发", "头发", "头"),
        ({"regex": "退[貨钱]"}, "退货", "退货", "退了"),
        ({"regex": r"加\w{1,3}微信"}, "加我的微信", "加我的微信", "加，微信"),
        ({"regex": r"加[\W_]+微\W信"}, "加_ 微*信", "加_ 微*信", "加我微*信"),
    ],
)
def test_version_2_matches_what_its_keys_say(fields, hit, shown, miss):
    rules = RuleSet([rule(version=2, **fields)])
    found = rules.fallback([miss, hit, "", miss])
    assert {row: [hit[a:b] for a, b in found[row][0].spans()] for row in found} == {1: [shown]}


@pytest.mark.parametrize(
    ("fields", "text", "expected"),
    [
        ({"any": "sm"}, "no smoking", ["rule"]),
        ({"any": "退货"}, "退貨", []),
        ({"any": "退货"}, "退 货", []),
        ({"any": "退货\n"}, "退货", ["rule"]),
        ({"regex": r"微信\w{4,}"}, "微信支付很方便", []),
        ({"regex": r"微信[\w-]{4}\W[^\W]\\w"}, r"微信a-_1好b\w", ["rule"]),
    ],
)
def test_version_1_gains_nothing_of_version_2(fields, text, expected):
    assert fired([rule(**fields)], text) == expected


def test_a_copy_for_another_process_matches_alike():
    rules = RuleSet([rule(version=2, any="退货", regex="要", gaps=True, **{"except": "不退"})])
    copy = pickle.loads(pickle.dumps(rules))
    assert (copy.version, list(copy.fallback(["要不退货", "要退 貨"]))) == (rules.version, [1])


def test_the_highest_priority_wins_and_then_the_earliest():
    rules = [
        rule("low", any="差"),
        rule("b", any="很", priority=5),
        rule("a", any="差", priority=5),
    ]
    assert fired(rules, "很差") == ["b", "a", "low"]
    assert gate(*rules).decide(reading("很差")).rule_id == "b"


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert fired([rule(regex="(a+)+b")], "a" * 100_000) == []


def test_many_patterns_and_large_ones_each_match_as_they_do_alone():
    small = [rule(f"small {n}", regex=f"第{n}号") for n in range(150)]
    large = [rule(f"large {n}", regex=f"第{n}号.{{1000}}") for n in range(64)]
    assert fired(small + large, "第149号第7号" + "好" * 1000) == ["small 7", "small 149", "large 7"]


noise = st.text("好😀𠮷\u200b\n\ufe0fＡ。 ", max_size=12)


@seeded
@given(noise, st.sampled_from(["", "\u200b", "\ufe0f\u200d"]), noise)
@pytest.mark.parametrize(
    "fields", [{"any": "退货"}, {"regex": "退[货款]"}, {"any": "推火", "homophones": True}]
)
def test_evidence_points_into_the_text_as_sent(fields, before, inside, after):
    phrase = f"退{inside}货"
    judge = gate(rule(**fields), phrases=[("退货", 0, 100)])
    found = judge.matches(reading(before + phrase + after))
    span = len(before), len(before) + len(phrase), phrase
    assert [(one.start, one.end, one.text) for one in found] == [span, span]
