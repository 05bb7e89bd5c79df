import re

import pytest

from glyphgate.errors import RuleError
from glyphgate.gate.rules.rule_set import RuleSet
from tests.gate.readings import LABELS

RULE = "version: 2\nrules: [{id: ads, label: negative, any_file: ads.txt}]"


@pytest.fixture
def listed(tmp_path):
    def listed(content, comment=""):
        (tmp_path / "ads.txt").write_bytes(content.encode())
        path = tmp_path / "rules.yaml"
        path.write_text(f"{comment}{RULE}", "utf-8")
        return RuleSet.load(path, LABELS)

    return listed


@pytest.mark.parametrize(
    "content",
    [
        "兼职\n刷单\nqq",
        "\ufeff# 广告\r\n兼職 \r\n\r\n\u3000刷单\t\r\nＱＱ\r\n兼职\r\n",
        "兼职,\n刷单,\nqq,\n",
        '"兼职"\r"刷单"\r"qq"',
        "兼职,刷单，QQ\n",
        "兼职|刷单|qq",
        "兼职 刷单 qq",
        "兼职、刷单\nqq，兼职，qq",
        "兼职\t刷单\tqq\r\nqq\t兼职\r\n",
        "- 兼职\n- 刷单\n- qq",
        "1. 兼职\n2、刷单\n3) qq",
        '["兼職", "刷单", "QQ"]',
        '\ufeff{\r\n "\\u517c\\u804c": 3, "刷单": [1, 2], "qq": {"level": "high"}}',
        '{"version": "1.0", "words": ["兼职", "刷单", "qq"]}',
        '[{"word": "兼职", "kind": "广告"}, {"word": "刷单"}, {"word": "qq"}]',
    ],
)
def test_a_word_list_is_read_as_public_ones_are_saved(listed, caplog, content):
    assert (listed(content).rules[0].listed, caplog.text) == (["兼职", "刷单", "qq"], "")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("兼职\t广告\n刷单\t广告", "line 1: .* several columns"),
        ("# 词\n兼职|1\n刷单|2", "line 2: .* several columns"),
        ("兼职 30\n刷单 2", "line 1: .* several columns"),
        ("词,次数\n兼职,30\n刷单,2", "line 1: .* several columns"),
        ("1,兼职\n2,刷单", "line 1: .* several columns"),
        ("兼职=广告\n骗子=辱骂", "line 1: .* several columns"),
        ("长" * 101, "line 1: .* over 100 characters"),
        ('{"兼职": "广告"}', "it is a JSON object whose keys and values"),
        ('```json\n["兼职", "刷单"]\n```', "it starts as JSON"),
        ('["兼职", "刷', "it starts as JSON"),
        ("['兼职', '刷单']", "it starts as JSON"),
        ('{"word": "兼职"}\n{"word": "刷单"}', "it starts as JSON"),
        ('[{"名": "兼职"}]', "JSON entry 1 is neither"),
        ("", "is empty"),
    ],
)
def test_a_word_list_that_could_be_misread_is_refused(listed, content, message):
    with pytest.raises(RuleError, match=rf"ads\.txt: {message}"):
        listed(content)


@pytest.mark.parametrize(
    ("content", "phrases", "warning"),
    [
        ("加 微信", ["加 微信"], "^$"),
        ("加 微信,出售 qq,no smoking", ["加 微信", "出售 qq", "no smoking"], "^$"),
        ('"加我 微信"', ["加我 微信"], "^$"),
        ('兼职\n"刷单，返现"', ["兼职", "刷单,返现"], "^$"),
        ("[微笑]\n#代购#", ["[微笑]", "#代购#"], "^$"),
        ("兼职 刷单 代购\n返现 好评 日结 高薪", "兼职 刷单 代购 返现 好评 日结 高薪", "as several"),
        ("出售 假币 联系\n出售 发票 代开", ["出售 假币 联系", "出售 发票 代开"], "as one phrase"),
        ("163.com\n126.com", "163.com 126.com", "^$"),
        ("兼职\n" + "刷单，" * 40, "兼职 刷单", "^$"),
        ("狗 猪 驴", ["狗 猪 驴"], "line 1: .* as one phrase"),
        ('兼职\n""\n刷单', "兼职 刷单", "^$"),
        ("兼职 刷单", "兼职 刷单", "line 1: .* as several phrases"),
        ("兼职\n刷单、返现\n代购", "兼职 刷单 返现 代购", "line 2: .* as several phrases"),
        ("兼职,刷单\n返现,代购", "兼职 刷单 返现 代购", "line 1: .* if the lines are a table"),
        ("兼职\n刷单，返现\n代购", ["兼职", "刷单,返现", "代购"], "line 2: .* as one phrase"),
        ("加我 微信\n免费 领取", ["加我 微信", "免费 领取"], "line 1: .*1 more.* as one phrase"),
        ("兼职\n" + "长" * 101, "兼职", "line 2: .* over 100 characters"),
        ('{"广告": ["兼职"], "辱骂": ["骗子"]}', "兼职 骗子", '"广告" .* as a name'),
    ],
)
def test_what_could_be_read_in_two_ways_is_named(listed, caplog, content, phrases, warning):
    expected = phrases.split() if isinstance(phrases, str) else phrases
    assert listed(content).rules[0].listed == expected
    assert re.search(warning, caplog.text)


def test_a_list_of_no_phrases_matches_nothing(listed):
    assert listed("# none").matches("# none") == []


def test_the_version_follows_the_lists_and_not_the_comments(listed, tmp_path):
    first = listed("兼职")
    assert first.files == [tmp_path / "rules.yaml", tmp_path / "ads.txt"]
    assert listed("兼职\n", "# 广告\n").version == first.version != listed("刷单").version
    assert RuleSet().version == ""
