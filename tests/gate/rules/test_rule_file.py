import re

import pytest

from glyphgate.errors import RuleError
from glyphgate.gate.rules.rule_set import RuleSet
from tests.gate.readings import LABELS

START = "rules:\n  - id: refund\n    label: negative\n"
GOOD = START + "    any: [退货, 退款]\n"
SECOND = "version: 2\n"


@pytest.fixture
def load(tmp_path):
    def load(content, labels=LABELS):
        path = tmp_path / "rules.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return RuleSet.load(path, labels).rules

    return load


@pytest.mark.parametrize("word", ["no", "1", "0012", "null", "1.50", "2024-01-02", "=1+1", "on"])
def test_what_yaml_would_convert_stays_text(load, word):
    [rule] = load(f"rules:\n- id: {word}\n  label: {word}\n  any: [{word}]\n", [word, "other"])
    assert (rule.id, rule.label, rule.any) == (word, word, [word])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + GOOD.replace("\n", "\r\n"),
        "# 退款\nversion: 1\n\n" + GOOD + "\n\n",
        START + "    any:\n      - 退货\n      - '退款'\n    always: no\n    priority: '0'",
    ],
)
def test_other_ways_to_save_the_same_rules_read_alike(load, content):
    assert load(content) == load(GOOD)


@pytest.mark.parametrize("content", ["rules: []", "rules:\n# - id: later\n"])
def test_a_file_may_hold_no_rules_but_should_say_so(load, caplog, content):
    assert load(content) == []
    assert ("no rule is in force" in caplog.text) == ("[]" not in content)


def test_a_quoted_phrase_may_hold_a_chinese_comma(load):
    assert load(START + '    any: ["差，很差"]')[0].any == ["差,很差"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.replace("negative", "negativ"), 'rule "refund": label "negativ" is not one of neg'),
        (GOOD + "    unles: [不]", 'rule "refund": "unles" is not one of id, label'),
        (GOOD + "    priority: high", 'rule "refund": priority: .*integer'),
        (GOOD + "    always: maybe", 'rule "refund": always: .*boolean'),
        (GOOD + "    regex: (", r'rule "refund": .*not valid RE2: missing \)'),
        (GOOD + "    regex: (?<!不)好", 'rule "refund": .*not valid RE2.*under except'),
        (GOOD + "    gaps: true", '"gaps" needs the line "version: 2"'),
        (SECOND + GOOD + "    listed: [差]", '"listed" is not one of'),
        (SECOND + GOOD + "    except: 退", 'except "退" rules out its own "退货"'),
        (SECOND + START + "    any_file: absent.txt", r'rule "refund": .*absent\.txt: No such'),
        (GOOD + "    regex: \\pL{1000}", 'rule "refund": .*too large'),
        (GOOD + "    regex: 差*", 'rule "refund": .*where there is no text'),
        (GOOD + "    unless: [退]", 'rule "refund": unless "退" rules out its own "退货"'),
        (GOOD + '    all: ["\\u200b"]', 'rule "refund": all.*1 to 100 visible'),
        (GOOD + "    all: [[差]]", 'rule "refund": all.*string'),
        (START, 'rule "refund": it has nothing to match'),
        (GOOD + GOOD[7:], 'rule "refund": an earlier rule has the same id'),
        (GOOD + "  - label: negative\n    any: 差", "rule 2: id: Field required"),
        (GOOD + "  - id：slow", "rule 2: .*ASCII colon"),
        (GOOD + "    any: [差]", 'line 5: "any" stands twice'),
        (START + "    any: [退货，退款]", "line 4: .*Chinese comma"),
        (START + "    any: 退货、退款", "line 4: .*Chinese comma"),
        (START + "    any: [“退货”]", "line 4: .*curly quotes"),
        (START + "\tany: [退货]", "line 4 is indented with a tab"),
        (GOOD.replace("label: ", "label:\u00a0"), "line 3 has a no-break"),
        (GOOD.replace("label: ", "label："), "line 3 has a full-width colon"),
        (f"```yaml\n{GOOD}```\n", "line 1 is a Markdown fence"),
        (GOOD + "\x00", "not YAML"),
        ("rules: &a [*a]", "line 1: "),
        ("rules: " + "[" * 200_000, "nest"),
        ("version: 5\n" + GOOD, "upgrade glyphgate"),
        (SECOND + GOOD + "    numerals: true", '"numerals" needs the line "version: 4"'),
        (SECOND + GOOD + "    pinyin: true", '"pinyin" needs the line "version: 3"'),
        ("rule: []\n" + GOOD, '"rule" is not one of version, rules'),
        ("rules:\n  id: refund", "must be a list"),
        ("", 'write "rules: \\[\\]"'),
        (GOOD.encode("gb18030"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_a_bad_file_is_refused_with_the_file_the_place_and_the_cause(load, content, message):
    with pytest.raises(RuleError, match=f"rules.yaml: .*{message}"):
        load(content)


@pytest.mark.parametrize(
    "pasted",
    [
        "any:\n      兼职\n      刷单",
        "any: |\n      兼职\n      刷单\n",
        "any: >-\n      兼职\n      刷单",
        "any: [兼职\n      刷单]",
        "any:\n    - 兼职\n      刷单",
        "any: 兼职 刷单",
        "any: 兼职,刷单",
        'any: "兼职 刷单"',
        "regex:\n      兼职\n      刷单",
    ],
)
def test_a_pasted_list_is_named_in_version_1_and_refused_in_version_2(load, caplog, pasted):
    assert len(load(f"{START}    {pasted}")) == 1
    assert re.search('line [45]: "兼职.刷单" is read as one', caplog.text)
    with pytest.raises(RuleError, match=r'"兼职.刷单" is read as one'):
        load(f"{SECOND}{START}    {pasted}")


@pytest.mark.parametrize(
    "phrase",
    ["any: [退 货]", "any: no smoking", "any: |\n      no smoking\n\n\n", 'any: "差，很差"'],
)
def test_one_phrase_is_not_taken_for_a_list(load, caplog, phrase):
    assert (len(load(f"{SECOND}{START}    {phrase}")), caplog.text) == (1, "")


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [(r"加\w{1,3}微信", r"\p{Han}"), (r"\b退货\b", "delete it"), (r"退\u200b", "invisible")],
)
def test_a_pattern_that_would_miss_in_silence_says_what_to_write(load, caplog, pattern, hint):
    load(f"{START}    regex: '{pattern}'")
    assert hint in caplog.text


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ("regex: 退.货, repeats: true", "repeats does nothing for regex"),
        ("regex: 退.货, whole_words: false", "whole_words does nothing for regex"),
        ("any: spam, pinyin: true", "pinyin does nothing, since no phrase has a Chinese"),
        ("any: spam, homophones: true", "homophones does nothing"),
        ("any: [狗, 猪], near_sounds: true", "near_sounds does nothing"),
        ("any: [狗, 🐶🐶], gaps: true", "gaps does nothing"),
        ("any: 110, repeats: true", "repeats does nothing"),
        ("any: 假货, except: 正品", 'except "正品" does nothing.*under unless'),
        ("any: 退货, regex: 退.款, gaps: true, homophones: true, except: 推火车", "^$"),
    ],
)
def test_a_key_that_can_change_nothing_is_named(load, caplog, keys, warning):
    load(f"version: 3\nrules: [{{id: a, label: negative, {keys}}}]")
    assert re.search(warning, caplog.text)


def test_a_message_passes_on_no_escape_code(load):
    with pytest.raises(RuleError) as refusal:
        load('rules:\n- id: "\\e[31m"\n  label: "\\e[2J\\n"\n  any: 差')
    assert str(refusal.value).isprintable()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RuleError, match=r"absent\.yaml: No such file"):
        RuleSet.load(tmp_path / "absent.yaml", LABELS)
