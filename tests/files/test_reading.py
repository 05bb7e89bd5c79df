import csv
import gzip
import io
import json
import re
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.errors import DataError
from glyphgate.files import Example, FileOptions, open_table, read_examples, read_rows, read_texts

CLEAN = [Example("很好", "pos"), Example("太差", "neg")]
CSV = "text,label\n很好,pos\n太差,neg\n"
JSONL = '{"text": "很好", "label": "pos"}\n{"text": "太差", "label": "neg"}\n'


def workbook(*sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(content := io.BytesIO())
    return content.getvalue()


SHEET = [["text", "label"], ["很好", "pos"], ["太差", "neg"]]
SAVED_AS = {
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": CSV.replace(",", ";"),
    "tabs.csv": CSV.replace(",", "\t"),
    "commas.tsv": CSV,
    "hint.csv": "sep=;\r\n" + CSV.replace(",", ";"),
    "blank-rows.csv": "\n\ntext,label\n,\n很好,pos\n  \n\n太差,neg\n,,,\n",
    "title.csv": "导出的评论\n时间,2024-01-01,上午\n\n" + CSV,
    "title-like-a-column.csv": "评论,\n" + CSV,
    "padded.csv": ' Text , LABEL \n很好, "pos"\n太差, neg \n',
    "chinese.csv": "标签,评论\npos,很好\nneg,太差",
    "index.csv": ",label,text_a\n0,pos,很好\n1,neg,太差\n",
    "trailing-commas.csv": "text,label\n很好,pos,\n太差,neg,\n",
    "short-rows.csv": "text,label,note\n很好,pos\n太差,neg,x\n",
    "unused-twins.csv": "id,id,text,label\n1,1,很好,pos\n2,2,太差,neg\n",
    "joined.csv": "\ufefftext,label\n很好,pos\n\ufefftext,label\n太差,neg\n",
    "UPPER.CSV.GZ": gzip.compress(CSV.encode()),
    "table.txt": CSV.replace(",", "\t"),
    "windows.jsonl": "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n"),
    "lines.json": JSONL,
    "keys.jsonl": '{"Review": "很好", "label": "pos"}\n{"标签": "neg", "id": 1, "内容": "太差"}',
    "array.json": json.dumps([vars(one) for one in CLEAN], indent=2),
    "array.jsonl.gz": gzip.compress(json.dumps([vars(one) for one in CLEAN]).encode()),
    "doccano.jsonl": '{"text":"很好","label":["pos"]}\n{"id":2,"data":"太差","label":["neg"]}',
    "lists.jsonl": '{"text":"很好","labels":["pos","pos"]}\n{"text":"太差","labels":["neg"]}',
    "label-first.jsonl": JSONL.replace("}", ', "labels": [7, 8]}'),
    "pandas-lists.csv": 'text,label\n很好,[\'pos\']\n太差,"[""neg""]"\n',
    "one-hot.csv": ",id,text,pos,neg,note\n0,1,很好,1,0,\n1,0,太差,0,1.0,\n",
    "one-hot.xlsx": workbook([["text", "pos", "neg"], ["很好", 1], ["太差", None, True]]),
    "one-hot.jsonl": '{"text":"很好","pos":true,"neg":false}\n{"neg":1,"pos":0,"text":"太差"}',
    "fasttext.txt": "__label__pos 很 好\n\n__label__neg , 太 差\n",
    "fasttext.train": "很 好\t__label__pos\r\n太差 __label__neg",
    "plain.XLSX": workbook(SHEET),
    "title.xlsx": workbook([["说明"]], [["评论"], [], SHEET[0], SHEET[1], [], SHEET[2]]),
    "offset.xlsx.gz": gzip.compress(workbook([[None, *row] for row in SHEET])),
    "hidden.xlsx": workbook(
        SHEET, SHEET, change=lambda b: setattr(b["S1"], "sheet_state", "hidden")
    ),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_users_save_it_reads_like_a_clean_one(save, name):
    assert read_examples([save(name, SAVED_AS[name])]) == CLEAN


REFUSED = {
    "empty.csv": ("", "has no rows"),
    "blank.jsonl": ("\ufeff\r\n \n", "has no rows"),
    "header.csv": ("text,label\n", "has no rows"),
    "empty.xlsx": (workbook(), "has no rows"),
    "gbk.csv": (
        (CSV + "好,pos\n" * 5000).encode() + "差,neg".encode("gbk"),
        "row 5004: .*--encoding",
    ),
    "utf16.txt": (CSV.encode("utf-16"), "--encoding"),
    "cut.csv.gz": (gzip.compress((CSV * 2000).encode())[:-20], "cut short"),
    "plain.csv.gz": (CSV, "not compressed"),
    "cut.xlsx": (workbook(SHEET)[:-200], "not a whole xlsx"),
    "old.xls": (b"\xd0\xcf\x11\xe0", r"cannot read \.xls"),
    "no-header.csv": ("很好,pos\n太差,neg\n", 'no text column among "很好", "pos".*--text-column'),
    "no-label.csv": ("text,stars\n很好,5\n", "no label column.*--label-column"),
    "no-label.jsonl": ('{"text": "好"}\n' * 9, "no label column"),
    "two-texts.csv": ("text,content,label\n好,差,pos\n", '"text", "content" .*--text-column'),
    "twins.csv": ("text,label,label\n好,pos,neg\n", "could each be the label; rename"),
    "twins.jsonl": ('{"text": "好", "label": "a", "label": "b"}', 'line 1: .*"label" has two'),
    "two-sheets.xlsx": (workbook(SHEET, SHEET), '"S0" and "S1" could both'),
    "comma.csv": (CSV + "好,但是贵,pos\n", "row 4: the header has 2 cells and this row has 3"),
    "comma-then-blank.csv": ("text,label,note\n好,pos,\n好,但是贵,pos,\n", "row 3: the header"),
    "line-break.csv": (CSV + "好\n但是贵,pos\n", "row 4: .* a line break"),
    "open-quote.csv": ('text,label\n"好,pos\n差,neg\n', "row 2: a quote is not closed"),
    "two-quotes.csv": (CSV + '"好,pos\n差,neg\n屏幕15",neg\n', "row 4: its text holds other rows"),
    "after-breaks.csv": (
        'text,label\n"好\n\n好",pos\n差,\n',
        r"row 3 \(line 5\): the label is empty",
    ),
    "invisible.csv": (CSV + "\u200b\u3000,pos\n", "row 4: the text is empty"),
    "long.csv": (CSV + "好" * 140_000 + ",pos\n", "row 4: .*140,000 .* 100,000"),
    "many.csv": (CSV + ",pos\n" * 7, r"row 4: .*7 bad rows in all; the next: row 5, .* row 8, …"),
    "cut.jsonl": (JSONL + '{"text": "好', "line 3: not valid JSON"),
    "cut.json": ('[\n{"text": "好",\n', "not valid JSON at line 2"),
    "deep.jsonl": (JSONL + "[" * 100_000, "line 3: not usable JSON"),
    "nan.jsonl": (JSONL + '{"text": "好", "label": NaN}', "line 3: the label is empty"),
    "null.json": ('[{"text": null, "label": 1}]', "item 1: the text is empty"),
    "spans.jsonl": ('{"text": "好", "label": [[0, 1, "a"]]}', "line 1: the label is neither"),
    "vector.jsonl": (JSONL + '{"text": "好", "label": [0, 1, 0]}', "line 3: .* a list of 0 and 1"),
    "pointer.parquet": ("version https://git-lfs", "not a whole Parquet file"),
    "marks.csv": ("text,a,b,c\n" + "好,1,0,0\n" * 3 + "差,0,2,0", 'row 5: .*"b" holds "2"'),
    "missing.jsonl": (JSONL + '{"label": "pos"}', "line 3: found no text column"),
    "gap.xlsx": (workbook([*SHEET, [], ["好"]]), "row 5: the label is empty"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_error_names_the_file_the_row_and_the_cause(save, name):
    content, message = REFUSED[name]
    with pytest.raises(DataError, match=f"{re.escape(name)}: .*{message}"):
        read_examples([save(name, content)])


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in tmp_path / "gone.csv", tmp_path:
        with pytest.raises(DataError, match=path.name):
            read_examples([path])


@pytest.mark.parametrize("encoding", ["gb18030", "big5", "utf-16", "utf-8-sig"])
def test_the_named_encoding_is_used(save, encoding):
    path = save("a.csv", CSV.encode(encoding))
    assert read_examples([path], FileOptions(encoding=encoding)) == CLEAN


def test_an_unknown_encoding_is_refused(save):
    with pytest.raises(DataError, match='--encoding "chinese-x" is not an encoding'):
        read_examples([save("a.csv", CSV)], FileOptions(encoding="chinese-x"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("thucnews.txt", "很好\tpos\n太差\tneg\n"),
        ("cnews.txt", "\npos\t很好\nneg\t太差\n"),
        ("ids.csv", "1;pos;很好\n2;neg;太差\n3;pos;很好\n4;neg;太差\n"),
        ("sheet.xlsx", workbook([[None, *row] for row in SHEET[1:]])),
    ],
    ids=["thucnews", "cnews", "ids", "sheet"],
)
def test_the_advice_for_a_file_without_a_header_reads_every_row(save, name, content):
    path = save(name, content)
    with pytest.raises(DataError) as refusal:
        read_examples([path])
    advice = re.search(r"--no-header --text-column (\d) --label-column (\d)", str(refusal.value))
    found = read_examples([path], FileOptions(*advice.groups(), no_header=True))
    assert found == CLEAN * (2 if name == "ids.csv" else 1)


def test_two_columns_without_a_header_need_no_numbers_and_more_do(save, capsys):
    options = FileOptions(no_header=True)
    assert read_examples([save("a.txt", "pos\t很好\nneg\t太差\n")], options) == CLEAN
    assert "column 2 is taken for the text" in capsys.readouterr().err
    assert read_texts([save("a.csv", "很好\n太差\n")], options) == ["很好", "太差"]
    with pytest.raises(DataError, match=r"has 3 columns; .*--text-column 3"):
        read_texts([save("a.csv", "1,pos,很好\n2,neg,太差\n")], options)


def test_numbered_columns_leave_formats_with_names_alone(save):
    paths = [save("a.txt", "1\t2\n好,但是贵\t1\n"), save("b.jsonl", JSONL)]
    found = read_examples(paths, FileOptions("1", "2", no_header=True))
    assert found == [Example("1", "2"), Example("好,但是贵", "1"), *CLEAN]


@pytest.mark.parametrize(
    ("content", "options", "warning"),
    [
        ("差评\t位置还可以\n好评\t位置还可以\n还可以\n", {}, "--no-header --text-column 2"),
        ("很好,1\n太差,0\n还行,1\n很慢,0\n", {}, "--no-header --text-column 1"),
        ("1\t很好\n0\t太差\n", {"text_column": "1"}, "row 1 is read as the header"),
        (CSV, {"text_column": "1", "no_header": True}, "looks like a header"),
        ("好,很好\n差,太差\n慢,\t很慢\n贵,很贵\n", {}, ""),
    ],
)
def test_a_doubtful_layout_gets_a_warning(save, capsys, content, options, warning):
    read_texts([save("a.txt", content)], FileOptions(**options))
    said = capsys.readouterr().err
    assert warning in said if warning else not said


def test_bad_rows_are_skipped_only_on_request_and_then_counted_by_cause(save, capsys):
    path = save("a.csv", "label,review\npos,很好\nneg,\n,好\nneg, \nneg,太差\n")
    with pytest.raises(DataError, match=r"row 3: the text is empty.*--skip-bad-rows"):
        read_examples([path])
    assert read_examples([path], FileOptions(skip_bad_rows=True)) == CLEAN
    assert re.search(
        r"skipped 3 of 5 rows: the text is empty.* \(2: row 3, row 5\); "
        r"the label is empty \(1: row 4\)",
        capsys.readouterr().err,
    )
    with pytest.raises(DataError, match="row 2: the label is empty"):
        read_examples([save("a.csv", "text,label\n好,\n")], FileOptions(skip_bad_rows=True))


def test_named_columns_win_over_usual_ones(save):
    path = save("a.csv", "text,Body,label,情感\nx,很好,y,pos\nx,太差,y,neg\n")
    assert read_examples([path], FileOptions("body", "情感")) == CLEAN
    with pytest.raises(DataError, match='names "bodi", but the columns are "text", "Body"'):
        read_examples([path], FileOptions("bodi"))
    with pytest.raises(DataError, match="both the text and the label"):
        read_examples([path], FileOptions("label"))


def test_values_that_look_missing_or_numeric_stay_text(save):
    path = save("a.csv", "text,label\nNA,0012\n0012,NA\nnull,12\n")
    assert read_examples([path]) == [
        Example("NA", "0012"),
        Example("0012", "NA"),
        Example("null", "12"),
    ]


def test_one_number_is_one_label_however_it_is_stored(save):
    rows = [["好", 1], ["好", 1.0], ["好", "1"], [666, 0]]
    lines = "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows)
    expected = [Example("好", "1")] * 3 + [Example("666", "0")]
    assert read_examples([save("a.jsonl", lines)]) == expected
    assert read_examples([save("a.xlsx", workbook([SHEET[0], *rows]))]) == expected


def test_a_workbook_cell_reads_as_excel_shows_it(save):
    def pad(book):
        book["S0"]["B2"].number_format = "0000"

    rows = [["text", "id", "day"], ["好_x000D_\n好", 12, datetime(2024, 5, 1)]]
    with open_table(save("a.xlsx", workbook(rows, change=pad)), FileOptions()) as table:
        assert [row.cells for row in table.rows] == [["好\r\n好", "0012", "2024-05-01"]]


def test_a_workbook_that_understates_its_size_loses_no_row(tmp_path):
    path = tmp_path / "a.xlsx"
    with zipfile.ZipFile(io.BytesIO(workbook(SHEET))) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:B3"', b'ref="A1:B2"'))
    assert read_examples([path]) == CLEAN


def test_a_tsv_that_quotes_nothing_keeps_its_quotes(save):
    path = save("a.tsv", 'label\ttext\n1\t"五星"酒店\n0\t"没有关\n1\t说"好"\n')
    assert read_texts([path]) == ['"五星"酒店', '"没有关', '说"好"']


@pytest.mark.parametrize("before", [0, 60])
@pytest.mark.parametrize("line", ["{}\t1\n", "1\t{}\n"])
def test_two_stray_quotes_in_a_tsv_merge_no_rows(save, line, before):
    texts = ["好"] * before + ['"说好的半小时呢', "味道不错", '屏幕才5"', '"快"是真的快']
    content = line.replace("1", "label").format("text") + "".join(map(line.format, texts))
    assert read_examples([save("a.tsv", content)]) == [Example(text, "1") for text in texts]


def test_quotes_around_a_tsv_cell_are_its_own_only_in_a_file_that_quotes_nothing(save):
    assert read_texts([save("a.tsv", 'text\tid\n"好吃"\t1\n5"\t2\n')]) == ['"好吃"', '5"']
    quoted = 'id\ttext\tlabel\n1\t"好吃"\ta\n2\t"5""\n寸"\tb\n'
    assert read_texts([save("a.tsv", quoted)]) == ["好吃", '5"\n寸']
    every_cell = '"text"\t"label"\n"好\ta\n差"\t"b"\n'
    assert read_examples([save("a.tsv", every_cell)]) == [Example("好\ta\n差", "b")]


def test_an_unclosed_quote_costs_only_its_own_row(save):
    path = save("a.csv", 'id,text\n1,"好\n2,差\n3,"还行,\n吧"\n4,"贵\n5,慢\n')
    with open_table(path, FileOptions()) as table:
        rows = [(row.cells[0], "bad" if row.problem else row.text) for row in table.rows]
    assert rows == [("1", "bad"), ("2", "差"), ("3", "还行,\n吧"), ("4", "bad"), ("5", "慢")]


def test_a_huge_cell_in_another_column_is_no_fault(save):
    path = save("a.csv", f"text,label,raw\n很好,pos,{'x' * 200_000}\n太差,neg,\n")
    assert read_examples([path]) == CLEAN


@pytest.mark.parametrize(
    "content", ["id,body,kind\n1,好,image\n2,差,text\n3,慢,image\n", "很好\n太差\n内容\n还行\n"]
)
def test_a_cell_that_says_text_is_not_taken_for_the_header(save, content):
    with pytest.raises(DataError, match="no text column"):
        read_texts([save("a.csv", content)])


def test_a_plain_line_is_one_text_whatever_it_holds(save):
    lines = ["内容,很好", '"好; 差\t慢', "前\u2028后\x0c页", "text"]
    assert read_texts([save("a.txt", "\ufeff" + "\r\n\r\n".join(lines))]) == lines


def test_the_first_rows_come_before_the_end_is_read(save):
    path = save("a.csv.gz", gzip.compress((CSV + "好,pos\n" * 20_000).encode())[:-4])
    with open_table(path, FileOptions()) as table:
        assert next(table.rows).text == "很好"
        with pytest.raises(DataError, match="cut short"):
            list(table.rows)


@given(
    texts=st.lists(st.text("好 ,;|\t\"'\n\\😀\u2028", max_size=8), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, texts, delimiter, quoting):
    examples = [Example(f"{text}字{text}", f"label{at % 2}") for at, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter, quoting=quoting)
        writer.writerows([("text", "label"), *((one.text, one.label) for one in examples)])
    assert read_examples([path]) == examples


@given(
    pieces=st.lists(st.sampled_from([*',;\t"\n\r {}[]:1好\0', "text", "label", '"text"', "sep=;"])),
    ending=st.sampled_from(["csv", "tsv", "jsonl", "txt"]),
    options=st.builds(FileOptions, no_header=st.booleans(), skip_bad_rows=st.booleans()),
    labelled=st.booleans(),
)
def test_any_content_gives_texts_or_a_data_error(
    tmp_path_factory, pieces, ending, options, labelled
):
    path = tmp_path_factory.getbasetemp() / f"noise.{ending}"
    path.write_bytes("".join(pieces).encode())
    try:
        assert all(row.text.strip() for row in read_rows([path], options, labelled))
    except DataError as error:
        assert str(error).startswith(str(path))
