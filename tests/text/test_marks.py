import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.text.marks import own_words, usual_marks


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@好吃的小店 饭是凉的", "饭是凉的"),
        ("回复@小王:饭是凉的", "饭是凉的"),
        ("饭是凉的＠好店\u2005", "饭是凉的"),
        ("太难吃了//@美食官:很好吃[赞]\n// @小王:推荐", "太难吃了"),
        ("#好店推荐#饭是凉的#今日 美食#", "饭是凉的"),
        ("饭是凉的 #好吃 #推荐", "饭是凉的"),
        ("HTTPS://example.com/好吃?a=1，饭是凉的", "，饭是凉的"),
        ("饭是凉的www.example.com", "饭是凉的"),
        ("t.cn/AbC饭是凉的", "饭是凉的"),
        ("@好吃的小店", ""),
        *((f"到了{face}", "") for face in ("[怒]", "[笑cry]", "[哭惹R]", "[Sob]", "😭", "👎🏻")),
    ],
)
def test_own_words_are_what_the_marks_leave(text, words):
    assert own_words(["没有标记", text]) == {1: words}


@pytest.mark.parametrize(
    "text", ["写信到a@example.com", "学了C#", "见[1]和[OK]", "[图片]好吃", "早/午餐😀", "&#183;"]
)
def test_lookalikes_are_no_marks(text):
    assert own_words([text]) == {}


def test_kinds_that_the_dev_rows_often_have_stay():
    usual = usual_marks(["好[赞]"] * 30 + ["@小王 好"] * 19 + ["好"] * 100)
    assert usual == ("emoticon",)
    assert own_words(["好[赞]", "@小王 好[赞]"], usual) == {1: "好[赞]"}


@given(st.lists(st.text(st.sampled_from("好a @#/[]:.w😭\n"), max_size=20), max_size=4))
def test_a_text_is_read_alike_in_any_batch_and_only_loses_characters(texts):
    found = own_words(texts)
    for row, text in enumerate(texts):
        assert own_words([text]).get(0) == found.get(row)
        left = iter(text)
        assert all(character in left for character in found.get(row, "").replace(" ", ""))


@pytest.mark.parametrize("name", ["顺丰", "abc", "包邮", "官方旗舰店", "转载", "XL", "iPhone", "r"])
def test_only_an_emoticons_name_in_brackets_is_a_mark(name):
    assert own_words([f"[{name}]很快就到了"]) == {}
    assert own_words([f"[{name}]到了[淚]", f"[{name}]到了[tv_大哭]"]) == {0: "", 1: ""}
