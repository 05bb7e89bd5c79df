import csv
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from glyphgate.bundle.task import Task
from glyphgate.errors import RuleError
from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.lexicon.lexicon_file import Entry, format_entries, read_entries
from glyphgate.text.normalize import Normalization, TextBatch
from glyphgate_export.calibration.lexicon import write_lexicon
from tests.gate.readings import LABELS, TASK, scores

CLEAN = "glyphgate lexicon 1\nphrase\tlabel\tweight\n好吃\tpositive\t150\n[=1+1]\tnegative\t20\n"
DESCRIBED = """glyphgate lexicon 2
phrase	label	weight	salience	topic	fragment
[]	positive	-50
好吃	positive	200	30	400	0
好吃	negative	-10
吃	negative	900	40	0	1
凉	negative	70
"""
ENTRIES = [Entry("好吃", 1, 150), Entry("=1+1", 0, 20)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lexicon.tsv"


def find(lexicon, *texts):
    return lexicon.find(TextBatch(texts, Normalization.KEEP_FORMS).points)


def shown(lexicon, text):
    _, phrases, starts = lexicon.evidence(find(lexicon, text), np.array([0]), 8)
    return [text[at : at + size] for at, size in zip(starts, lexicon.lengths[phrases], strict=True)]


def test_scores_add_each_phrase_once_over_the_root_of_their_number():
    entries = [("好", 1, 100), ("不好", 0, 300), ("不好", 2, 50), ("吃", 1, 20), ("好吃", 1, 80)]
    lexicon = Lexicon([Entry(*entry) for entry in entries], Task(list("abc")))
    assert scores(lexicon, "不好吃,不好吃") == pytest.approx([1.5, 1.0, 0.25])
    assert scores(lexicon, "一般") == [0, 0, 0]


PHRASES = st.text("好不吃a𠮷", min_size=1, max_size=5)


@given(st.dictionaries(PHRASES, st.integers(0, 999)), st.lists(st.text("好不吃a𠮷的"), min_size=1))
def test_a_batch_scores_as_a_search_of_each_text_for_each_phrase_would(weights, texts):
    lexicon = Lexicon([Entry(phrase, 1, weight) for phrase, weight in weights.items()], TASK)
    for text, found in zip(
        texts, lexicon.find(TextBatch(texts, Normalization.KEEP_FORMS).points).scores, strict=True
    ):
        held = [weight for phrase, weight in weights.items() if phrase in text]
        assert found.tolist() == pytest.approx([0, sum(held) / 100 / max(len(held), 1) ** 0.5])


@pytest.mark.parametrize(
    "content",
    [
        DESCRIBED,
        DESCRIBED.split("\n", 1)[1].replace("\t", ","),
        "\n".join(DESCRIBED.split("\n")[:2] + DESCRIBED.split("\n")[:1:-1]),
        DESCRIBED.replace("-10", "-10\t\t\t"),
    ],
    ids=["clean", "untitled", "sorted", "padded"],
)
def test_format_2_scores_as_tf_idf_does(path, content):
    path.write_text(content, "utf-8")
    lexicon = Lexicon.load(path, TASK, Normalization.KEEP_FORMS)
    twice = 1 + math.log(2)
    norm = math.hypot(30, 40 * twice, 100)
    expected = [(900 * twice - 10 + 70) / norm, 200 / norm - 0.5]
    assert scores(lexicon, "好吃吃凉") == pytest.approx(expected)
    assert scores(lexicon, "无") == [0, -0.5]
    assert find(lexicon, "好吃吃凉好吃").familiarity.tolist() == [2 * 4 / 5]
    assert (shown(lexicon, "凉吃好吃"), shown(lexicon, "吃")) == (["好吃", "凉"], ["吃"])


@pytest.mark.parametrize("content", ["", "\ufeff\r\n"])
def test_an_empty_file_is_refused_and_a_header_alone_is_an_empty_lexicon(path, content):
    path.write_bytes(content.encode())
    with pytest.raises(RuleError, match="the file is empty"):
        Lexicon.load(path, TASK, Normalization.KEEP_FORMS)
    path.write_text("phrase\tlabel\tweight")
    assert len(Lexicon.load(path, TASK, Normalization.KEEP_FORMS)) == 0


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("1\r", "1\t\t\r"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ";").replace("\n", ";;\n;;\n"),
        '"Phrase"\t"Label"\t"Weight"\n"好吃"\t"positive"\t"150"\n"=1+1"\t"negative"\t"20"',
        "note\tweight\tphrase\tlabel\nmine\t150\t好吃\tpositive\n\t20\t＝１+1\tnegative\n",
        CLEAN.replace("150", "150.00").replace("好吃", " 好吃 "),
    ],
)
def test_the_file_reads_alike_after_an_editor_or_a_spreadsheet(path, content):
    path.write_bytes(content.encode())
    assert list(read_entries(path, LABELS, Normalization.KEEP_FORMS)) == ENTRIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "差\tbad\t1", 'line 5: label "bad" is not one of negative, positive'),
        (CLEAN + "差\tnegative\t1,5", "line 5: weight .* whole number"),
        (CLEAN + "差\tnegative\t1.500", "line 5: weight .* whole number"),
        (DESCRIBED + "差\tnegative\t3\t0", "line 8: salience 0 is under 1"),
        (DESCRIBED + "差\tnegative\t3\t9\tx", "line 8: topic .* whole number"),
        (CLEAN.replace("lexicon 1", "lexicon 2"), "line 2: the header must name .* salience"),
        (CLEAN + "差\tnegative\tnan", "line 5: weight"),
        (CLEAN + "差 negative 3", "line 5: .*tab"),
        (CLEAN + "\tnegative\t3", "line 5: a phrase has 1 to 100"),
        (CLEAN + '"差\tnegative\t3\n坏"\tnegative\t3', "line 6: a quotation mark"),
        (CLEAN.replace("lexicon 1", "lexicon 3"), "format 3 .* upgrade"),
        ("好吃\tpositive\t150\n", "no header row"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value[-16:]),
)
def test_a_bad_file_is_refused_with_the_line_and_the_cause(path, content, message):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(RuleError, match=f"lexicon.tsv: {message}"):
        Lexicon.load(path, TASK, Normalization.KEEP_FORMS)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("好=+-@01e./[] \"',;😀", min_size=1, max_size=4) | st.just("true")))
def test_any_phrase_comes_back_and_no_cell_is_a_formula_or_number(tmp_path_factory, phrases):
    labels, path = ["=1+1", "0012"], tmp_path_factory.getbasetemp() / "round-trip.tsv"
    entries = [Entry(phrase, index % 2, index) for index, phrase in enumerate(phrases)]
    content = format_entries(entries, labels, Normalization.KEEP_FORMS)
    path.write_text(content, encoding="utf-8")
    assert list(read_entries(path, labels, Normalization.KEEP_FORMS)) == entries
    for row in list(csv.reader(content.splitlines(), delimiter="\t"))[2:]:
        assert all(cell[0] == "[" or (cell.isalpha() and cell != "true") for cell in row[:2])


@pytest.mark.parametrize("label_count", [2, 5])
def test_a_learnt_lexicon_finds_the_words_that_mark_each_label(path, label_count):
    words = ["足球", "股票", "电影", "考试", "手机"][:label_count]
    labels, rng = [f"topic {index}" for index in range(label_count)], random.Random(0)

    def filler():
        return "".join(rng.choices("今天我们看到一个新的消息", k=5))

    examples = [
        Example(filler() + word + filler(), label)
        for word, label in zip(words, labels, strict=True)
        for _ in range(30)
    ]
    task = Task([*labels, "unseen"])
    count = write_lexicon(examples, task, path, Normalization.KEEP_FORMS)
    lexicon = Lexicon.load(path, task, Normalization.KEEP_FORMS)
    assert count == len(lexicon)
    for index, word in enumerate(words):
        found = scores(lexicon, f"我们的{word}消息")
        assert found.index(max(found)) == index
        assert shown(lexicon, f"我们的{word}消息")[0] == word


def test_the_subject_makes_a_text_familiar_and_the_phrases_of_stray_rows_count_against_it(path):
    rng = random.Random(0)
    subjects = [["房间", "前台", "早餐", "大床"], ["外卖", "米饭", "味道", "分量"]]
    everyday = ["我们", "今天", "觉得", "一个", "可是", "然后"]

    def text(words):
        return "".join(rng.choices(words, k=4) + rng.choices(everyday, k=4))

    texts = [text(subjects[row % 2]) for row in range(1000)]
    texts += [f"{text(everyday)}老师" for _ in range(10)]
    rows = [Example(text, rng.choice(LABELS)) for text in texts]
    write_lexicon(rows, TASK, path, Normalization.KEEP_FORMS)
    lexicon = Lexicon.load(path, TASK, Normalization.KEEP_FORMS)
    on_topic, chat = find(lexicon, "我们觉得房间早餐", "我们觉得今天然后").familiarity
    assert on_topic > 3 * chat
    stray, unknown, alone = find(lexicon, "房间早餐老师", "房间早餐风筝", "老师").familiarity
    assert stray < unknown and alone == 0


@pytest.mark.parametrize("multi_label", [False, True])
def test_with_many_labels_the_lexicon_is_as_good_as_a_linear_svm(path, multi_label):
    rng, task = np.random.default_rng(0), Task.of([f"l{at}" for at in range(40)], multi_label)
    usage = rng.dirichlet(np.full(400, 0.05), 40) * 0.3 + rng.dirichlet(np.ones(400)) * 0.7
    truth = np.arange(1200) % 40
    texts = ["".join(map(chr, 0x4E00 + rng.choice(400, 30, p=usage[at]))) for at in truth]
    rows = [Example(text, f"l{at}") for text, at in zip(texts[:600], truth, strict=False)]
    write_lexicon(rows, task, path, Normalization.KEEP_FORMS)
    found = find(Lexicon.load(path, task, Normalization.KEEP_FORMS), *texts[600:]).scores
    svm = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 3)), LinearSVC(dual=True))
    baseline = svm.fit(texts[:600], truth[:600]).score(texts[600:], truth[600:])
    assert (found.argmax(axis=1) == truth[600:]).mean() >= baseline - 0.02 > 0.5  # its noise
    assert (found > 0).sum(axis=1).mean() < 1


@pytest.mark.parametrize(
    "rows",
    [
        [("好", "positive"), ("差", "negative")],
        [("很好", "positive"), ("很好啊", "positive")],
        [("很好", "positive"), ("很差", "negative")],
    ],
)
def test_two_rows_give_a_file_that_loads(path, rows):
    count = write_lexicon([Example(*row) for row in rows], TASK, path, Normalization.KEEP_FORMS)
    assert len(Lexicon.load(path, TASK, Normalization.KEEP_FORMS)) == count


def test_what_only_one_text_says_stays_out_however_often_it_is_repeated(path):
    secret = [Example("张三欠款", label) for label in LABELS] * 5
    common = [Example(f"好吃{n}", "positive") for n in range(9)]
    write_lexicon(
        [*secret, *common, Example("难吃", "negative")], TASK, path, Normalization.KEEP_FORMS
    )
    written = path.read_text(encoding="utf-8")
    assert "好吃" in written
    assert not set("张三欠款") & set(written)


def test_a_lexicon_is_read_as_its_model_reads_texts(tmp_path, caplog):
    path, (keep, fold) = tmp_path / "lexicon.tsv", Normalization
    learnt = [Entry(phrase, 0, 100) for phrase in ("退貨", "很 差", "差 ", " ")]
    path.write_text(format_entries(learnt, LABELS, keep), "utf-8")
    assert [entry.phrase for entry in read_entries(path, LABELS, fold)] == ["退货", "很差"]
    assert not caplog.text
    path.write_text(format_entries(learnt[:1], LABELS, fold), "utf-8")
    assert len(Lexicon.load(path, TASK, keep)) == 1
    assert "--normalization 1" in caplog.text
