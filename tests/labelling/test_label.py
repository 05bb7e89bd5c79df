"""Which texts `glyphgate label` chooses, and the files that it reads and writes."""

import json
import random
import shutil
from collections import Counter

import openpyxl
import pytest

from glyphgate.classifier import Classifier
from glyphgate.errors import DataError, SettingsError
from glyphgate.labelling import pool
from glyphgate.labelling.categories import Category, read_categories
from glyphgate.labelling.choosing import by_variety
from glyphgate.labelling.repeats import NearRepeats
from tests.labelling.queues import label, save_queue
from tests.support.commands import invoke
from tests.support.models import mixed_rows, topic_rows


def random_texts(count, length=20, seed=0):
    chance = random.Random(seed)
    alphabet = [chr(0x3400 + at) for at in range(3000)]
    return ["".join(chance.choices(alphabet, k=length)) for _ in range(count)]


@pytest.mark.parametrize("out", ["queue.csv", "queue.xlsx", "queue.json"])
def test_each_format_gives_back_the_texts_with_the_dev_rows_first(tmp_path, out):
    texts = [
        *random_texts(10),
        "=1+1 等于几",
        "'=引号",
        '他说"好",\x1b就走了',
        "_x0041_ 是什么",
        "😀",
    ]
    rows, said = label(tmp_path, texts * 3, out=out)
    assert sorted(row.text for row in rows) == sorted(texts) and "15 of 45 texts" in said
    assert [row.split for row in rows] == ["dev"] * 5 + ["train"] * 10
    assert {(row.labels, row.teacher_labels) for row in rows} == {(None, None)}
    if out.endswith("xlsx"):
        book = openpyxl.load_workbook(tmp_path / out)
        assert [cell.value for cell in book.active[1]][:3] == ["text", "label", "teacher_label"]
        assert [cell.value for cell in book["labels"]["A"]] == ["food", "sport", "weather"]


@pytest.mark.parametrize("out", ["queue.csv", "queue.xlsx", "queue.json"])
def test_bad_rows_are_skipped_and_half_a_surrogate_pair_is_written(tmp_path, out):
    rows = [{"text": "米饭\ud83d"}, {"text": ""}, {"text": "足球"}]
    (logs := tmp_path / "logs.jsonl").write_text("\n".join([*map(json.dumps, rows), "{"]))
    (tmp_path / "labels.txt").write_text("a\nb")
    said = invoke("label", logs, "--labels", tmp_path / "labels.txt", "--out", tmp_path / out)
    assert "skipped 2 of 4 rows" in said and "2 of 2 texts" in said


def test_near_repeats_are_dropped_and_other_texts_are_not():
    seen = NearRepeats(["我的订单12345到现在还没有发货，请尽快处理", "这家店的菜真的很好吃"])
    for text in (
        "我的訂單 987 到現在還沒有發貨!! 請盡快處理😡",
        "你好，我的订单5到现在还没有发货，请尽快处理吧",
    ):
        assert not seen.admit(text)
    assert all(map(seen.admit, ["这家店的菜真的不好吃", "我的订单还没有付款", "好", "😀", "😡"]))
    texts = random_texts(300, length=30)
    assert all(map(seen.admit, texts))
    assert not any(seen.admit(text[:15] + "改" + text[16:]) for text in texts)


def test_the_pool_is_a_uniform_sample_of_rows_however_often_it_is_cut(monkeypatch):
    texts = random_texts(4000, length=8)
    rows = texts + ["常见"] * 4000
    whole, count = pool.draw_pool(rows, 10_000, 10_000, "seed", bool)
    assert (len(whole), count) == (4001, 8000) and "常见" in whole[:20]
    assert pool.draw_pool(rows, 400, 400, "seed", bool)[0] == whole[:400]
    quarters = Counter(texts.index(text) // 1000 for text in whole[:400] if text != "常见")
    assert all(70 < quarters[quarter] < 130 for quarter in range(4))
    monkeypatch.setattr(pool, "_MOST_CHARACTERS", 1000)
    few, _ = pool.draw_pool(rows, 400, 50, "seed", bool)
    assert 50 <= len(few) < 130 and few == whole[: len(few)]


def test_variety_reaches_rare_kinds_of_text_that_chance_would_miss():
    chance, kinds = random.Random(0), {}
    for kind, (alphabet, count) in enumerate(zip(random_texts(6, 8), [500] + [8] * 5, strict=True)):
        kinds |= {"".join(chance.choices(alphabet, k=12)): kind for _ in range(count)}
    order = list(by_variety(list(kinds)))
    assert sorted(order) == sorted(kinds)
    assert {kinds[text] for text in order[:30]} == set(range(6))


def test_a_second_round_takes_what_the_bundle_doubts_and_nothing_already_labelled(
    learnt_bundle, tmp_path
):
    learnt = [row.text for row in mixed_rows(50)]
    texts = [row.text for row in topic_rows(500, seed=7) + mixed_rows(100, seed=7)]
    first, _ = label(tmp_path, texts, "--limit", 60, out="first.csv")
    flags = "--model", learnt_bundle, "--skip", tmp_path / "first.csv", "--dev-rows", 5
    second, _ = label(tmp_path, [*texts, *learnt, "привет мир"], "--limit", 25, *flags)
    chosen = [row.text for row in second]
    assert len(chosen) == 25
    assert not set(chosen) & {*learnt, *(row.text for row in first)}
    with Classifier.open(learnt_bundle) as classifier:
        sure = {text: classifier.classify(text).confidence for text in texts}
    assert max(sure[text] for text in chosen[5:]) <= sorted(sure.values())[len(texts) // 4]
    with pytest.raises(DataError, match="give newer texts"):
        label(tmp_path, learnt, *flags)


def test_texts_that_a_bundle_was_taught_are_chosen_but_never_as_dev_rows(learnt_bundle, tmp_path):
    bundle = shutil.copytree(learnt_bundle, tmp_path / "taught")
    manifest = json.loads((bundle / "manifest.json").read_bytes())
    manifest["training"]["taught_rows"] = 50
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    taught, new = [row.text for row in mixed_rows(50)], random_texts(4)
    rows, said = label(tmp_path, taught + new, "--model", bundle, "--limit", 30)
    assert {row.text for row in rows if row.split == "dev"} == set(new) and len(rows) == 30
    assert "The 3 labels:" in said and "--replaces" in said


def test_the_seed_decides_the_queue_and_a_persons_work_is_never_overwritten(tmp_path):
    texts = random_texts(200)
    one, two, other = (label(tmp_path, texts, "--limit", 9, "--seed", n)[0] for n in (0, 0, 1))
    assert one == two != other
    save_queue(tmp_path / "queue.csv", [("米饭", "food", "", "dev")])
    with pytest.raises(DataError, match="reviewer's work"):
        label(tmp_path, texts)
    assert len(label(tmp_path, texts, "--force")[0]) == 200


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--llm-model", "any"], "go together"),
        (["--llm", "127.0.0.1/v1", "--llm-model", "any"], "base URL"),
        (["--limit", 5, "--dev-rows", 6], "part of --limit"),
    ],
)
def test_flags_that_do_not_fit_are_refused(tmp_path, flags, cause):
    with pytest.raises(SettingsError, match=cause):
        label(tmp_path, ["米饭"], *flags)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff美食\t吃的\t米饭\t面条\r\n\r\n 体育 \r\n"),
        ("a.txt", '# 标签\n```\n"美食"\t"吃的"\t"米饭"\t面条\n"体育"\t""\n```'),
        ("a.txt", "label\tdescription\texample\n美食\t吃的\t米饭\n体育\t\t\n美食\t\t面条"),
        ("a.csv", '我们的标签\n\n说明;类别;例子\n吃的;美食;"米饭\n面条"\n;体育;\n'),
        ("a.csv", "text,label,description\n米饭,美食,吃的\n面条,美食 ,\n,体育,\n"),
        (
            "a.json",
            '[{"name":"美食","description":"吃的","examples":["米饭","面条"]},{"name":"体育"}]',
        ),
    ],
)
def test_labels_are_read_with_their_descriptions_and_examples(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    expected = {"美食": Category("吃的", ["米饭", "面条"]), "体育": Category()}
    assert read_categories(tmp_path / name, "utf-8") == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Labels:\n物流\n退款"),
        ("a.txt", "客服工单：\n标签列表\n物流\n退款"),
        ("a.txt", "工单\n- 物流\n- 退款"),
        ("a.txt", "## 工单\n---\n* 物流\n* 退款"),
        ("a.txt", "好的，如下\n```text\n物流\n退款\n```\n希望有帮助"),
        ("a.txt", "1. 物流\n2. 退款"),
        ("a.txt", "工单\n1、物流\n2、退款"),
        ("a.txt", "**物流**\n`退款`"),
        ("a.txt", "**1. 物流**\n**2. 退款**"),
        ("a.txt", "1. **物流**：太慢\n2. **退款：** 要钱"),
        ("a.txt", "| 标签 | 说明 |\n|---|---|\n| **物流** | 慢 |\n| **退款** | 钱 |"),
        ("a.txt", "~~~\n物流\n退款\n~~~"),
        ("a.txt", "```\nlabel\n物流\n退款\n```\n希望有帮助"),
        ("a.txt", "工单\n标签名称\t说明\n物流\t慢\n退款\t钱"),
        ("a.txt", "| 标签 | 说明 |\n|---|---|\n| 物流 | 慢 |\n| 退款 | 钱 |"),
        ("a.csv", "```csv\nlabel,description\n物流,慢\n退款,钱\n```"),
        ("a.csv", "标签,\n名称,说明\n物流,慢\n退款,钱"),
    ],
)
def test_titles_and_markdown_are_no_labels(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert list(read_categories(tmp_path / name, "utf-8")) == ["物流", "退款"]


@pytest.mark.parametrize(
    ("content", "is_doubted"),
    [
        ("工单\n\n物流\n退款", True),
        ("工单\n物流\t慢\n退款\t钱", True),
        ("工单\n\n物流\n\n退款", False),
        ("垃圾分类\n图书分类\n其他", False),
    ],
)
def test_a_first_line_that_may_be_a_label_is_kept(tmp_path, capsys, content, is_doubted):
    (tmp_path / "a.txt").write_text(content, encoding="utf-8")
    assert len(read_categories(tmp_path / "a.txt", "utf-8")) == 3
    assert ("may be a title" in capsys.readouterr().err) == is_doubted


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "客服工单分类\n物流\n退款", "line 1: .* may be a title"),
        ("a.txt", "美食，体育", "has 1:"),
        ("a.txt", "", "has 0:"),
        ("a.csv", "美食,吃的\n体育,动的\n", "header row"),
        ("a.csv", "label,description\n美食,吃的\n,动的\n", "row 3: the label is empty"),
    ],
)
def test_a_file_of_labels_that_cannot_be_used_says_why(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(DataError, match=cause):
        read_categories(tmp_path / name, "utf-8")


@pytest.mark.parametrize("names", [["1.5倍", "2.0倍"], ["1. 物流", "退款"], ["f**k", "C*"]])
def test_numbers_and_stars_that_belong_to_a_name_are_kept(tmp_path, names):
    (tmp_path / "a.txt").write_text("\n".join(names), encoding="utf-8")
    assert list(read_categories(tmp_path / "a.txt", "utf-8")) == names
