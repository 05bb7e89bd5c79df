import json
from pathlib import Path

import pytest

from glyphgate.report.explanation import Story
from glyphgate.text.display import visible
from glyphgate_client.v1 import classifier_pb2 as pb

TEXT = "房间很干净，服务很好，非常满意"
DOUBT = "--gate", "attention", "--attention-threshold", "1"


def test_json_has_the_fields_of_the_api(run):
    found = json.loads(run("explain", TEXT, "--json").out)
    assert set(found) == set(pb.ExplainResponse.DESCRIPTOR.fields_by_name)
    assert found["step"] == "GATE_STEP_ACCEPTED"


@pytest.mark.parametrize(
    ("text", "rule", "flags", "reason"),
    [
        (TEXT, "any: [无关]", (), "reaches the threshold"),
        (TEXT, "any: [无关]", ("--gate", "off"), "The gate is off"),
        (TEXT, "any: [干净], always: true", (), "is marked always"),
        (TEXT, "any: [干净]", DOUBT, "is under the threshold of 1.000, so the rule"),
        (TEXT, "any: [无关]", DOUBT, "The lexicon kept"),
        ("안녕하세요", "any: [无关]", (), "The model cannot read this text"),
    ],
)
def test_the_terminal_and_the_page_say_which_step_decided(run, text, rule, flags, reason):
    Path("r.yaml").write_bytes(f"rules:\n- {{id: r, label: negative, {rule}}}".encode())
    result = run("explain", text, "--rules", "r.yaml", "--html", "a.html", *flags)
    assert reason in result.out
    assert reason in Path("a.html").read_text(encoding="utf-8")


def test_colour_lands_on_the_right_characters_around_emoji_and_dropped_ones(classifier):
    text = "\u200b😀今天\n\u200b到的，太差了𠮷\n"
    story = Story(text, classifier.explain(text))
    for strip in story.influence, *(strip for _, strip in story.heads):
        assert "".join(piece.text for piece in strip.pieces) == visible(text)
    assert max(story.influence.pieces, key=lambda piece: piece.weight).text in "太差"


def test_a_long_text_shows_the_window_that_decided(run):
    # The other praise fills the overlap, so the last window holds all the complaint and no TEXT.
    text = TEXT * 76 + "早餐丰富，交通方便。" * 15 + "质量太差了，非常失望。" * 33
    result = run("explain", text, "--aggregation", "any:negative", "--html", "a.html")
    shown = result.out.split("What mattered")[1].split("Matches")[0]
    assert "…" in shown and "质量太差了" in shown and TEXT not in shown
    assert "This is window 4 of 4" in Path("a.html").read_text(encoding="utf-8")


def test_an_empty_text_is_refused(run):
    result = run("explain", " ", "--html", "a.html")
    assert result.code == 1 and "empty" in result.err
    assert not Path("a.html").exists()
