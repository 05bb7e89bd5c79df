"""`--delimiter`, and advice that works when it is followed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, read_examples, read_texts
from tests.files.advice import followed

NEWS = [
    ("105", "sport", "主队加时赛险胜客队", "球赛,加时"),
    ("104", "tech", "新款折叠屏手机下月开售", "手机,折叠屏,新品,发布会,价格,屏幕,电池,相机,处理器"),
    ("104", "food", "三步做出松软的蒸蛋", ""),
    ("110", "sport", '智能"手环"走进校园,田径队', "手环,校园,田径,运动,健康,学生,体育课,跑步"),
    ("104", "food", "老街的豆花店排起长队", "豆花,小吃,老街,排队,美食,早点,甜品,传统"),
    ("104", "tech", "家用路由器怎么挑", ""),
]
TITLES = [title for _, _, title, _ in NEWS]
DELIMITERS = ["_!_", "|,|", "|||", "\x01", "::", "@@@", "<sep>", "\t"]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize("delimiter", DELIMITERS)
@pytest.mark.parametrize("has_header", [False, True])
def test_the_advice_for_odd_columns_reads_the_texts_and_labels(
    save, capsys, name, delimiter, has_header
):
    rows = [("id", "code", "label", "text", "keys")] * has_header
    rows += [(str(7001 + at), *row) for at, row in enumerate(NEWS)]
    path = save(name, "".join(delimiter.join([*row, "\n"]) for row in rows))
    try:
        found = read_examples([path])
    except DataError as refusal:
        found = read_examples([path], followed(refusal))
    assert [(row.label, row.text) for row in found] == [row[1:3] for row in NEWS]
    capsys.readouterr()
    try:
        read_texts([path])
        said = capsys.readouterr().err
    except DataError as refusal:
        said = refusal
    options = followed(said) if "look like columns" in str(said) or not has_header else None
    assert read_texts([path], options) == TITLES


@pytest.mark.parametrize("delimiter", ["=>", "[SEP]", "^", "｜", "##", "__", " "])
@pytest.mark.parametrize("header", [[], [("label", "text")]])
def test_lines_that_must_hold_labels_get_advice_for_any_mark(save, delimiter, header):
    rows = [(label, f"{title}。") for _, label, title, _ in NEWS]
    path = save("a.txt", "\n".join(map(delimiter.join, header + rows)))
    with pytest.raises(DataError) as refusal:
        read_examples([path])
    assert [(row.label, row.text) for row in read_examples([path], followed(refusal.value))] == rows


def test_lines_without_labels_are_not_sent_from_flag_to_flag(save):
    with pytest.raises(DataError, match="only one column, so no labels"):
        read_examples([save("a.txt", "。\n".join([*TITLES, ""]))])


def test_the_advice_for_labels_before_a_space_works(save, capsys):
    texts = [" ".join(title) for title in TITLES]
    path = save("a.txt", "".join(f"{at % 2} {text}\n" for at, text in enumerate(texts)))
    read_texts([path])
    assert read_texts([path], followed(capsys.readouterr().err)) == texts


def test_a_given_delimiter_is_not_guessed_at(save):
    path = save("a.dat", 'text#label\n好,很好;真好#pos\n"1#店"#neg\n')
    assert read_texts([path], FileOptions(delimiter="#")) == ["好,很好;真好", "1#店"]
    with pytest.raises(DataError, match="no text column"):
        read_texts([path], FileOptions(delimiter=","))


@given(
    texts=st.lists(st.text("好 ,;|\"'!_", max_size=6).map("字{}字".format), min_size=1, max_size=5),
    delimiter=st.sampled_from(["@@", "<sep>", "——"]),
)
def test_a_longer_delimiter_leaves_every_quote_and_comma(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "parted.txt"
    path.write_text("".join(f'1{delimiter}"{text}\r\n' for text in texts), "utf-8", newline="")
    options = FileOptions("2", no_header=True, delimiter=delimiter)
    assert read_texts([path], options) == [f'"{text}' for text in texts]
