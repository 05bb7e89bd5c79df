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
        ("version: 3\n" + GOOD, "upgrade glyphgate"),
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


@pytest.fixture
def listed(tmp_path):
    def listed(content, comment=""):
        (tmp_path / "ads.txt").write_bytes(content.encode())
        path = tmp_path / "rules.yaml"
        path.write_text(f"{comment}{SECOND}{START}    any_file: ads.txt", "utf-8")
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
        "兼职 刷单、qq",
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
        ("兼职\n" + "长" * 101, "line 2: .* over 100 characters"),
        ("", "is empty"),
    ],
)
def test_a_word_list_that_could_be_misread_is_refused(listed, content, message):
    with pytest.raises(RuleError, match=rf"ads\.txt: {message}"):
        listed(content)


def test_a_rare_line_with_a_separator_is_one_phrase_and_is_named(listed, caplog):
    assert listed("兼职\n刷单，返现\n#代购#").rules[0].listed == ["兼职", "刷单,返现", "#代购#"]
    assert "line 2" in caplog.text


def test_a_list_of_no_phrases_matches_nothing(listed):
    assert listed("# none").matches("# none") == []


def test_the_version_follows_the_lists_and_not_the_comments(listed, tmp_path):
    first = listed("兼职")
    assert first.files == [tmp_path / "rules.yaml", tmp_path / "ads.txt"]
    assert listed("兼职\n", "# 广告\n").version == first.version != listed("刷单").version
    assert RuleSet().version == ""


def test_a_message_passes_on_no_escape_code(load):
    with pytest.raises(RuleError) as refusal:
        load('rules:\n- id: "\\e[31m"\n  label: "\\e[2J\\n"\n  any: 差')
    assert str(refusal.value).isprintable()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RuleError, match=r"absent\.yaml: No such file"):
        RuleSet.load(tmp_path / "absent.yaml", LABELS)
