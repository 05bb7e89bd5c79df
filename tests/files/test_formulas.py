import csv
import io
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from glyphgate.files import FileOptions, open_table, read_texts
from glyphgate.files.formulas import as_written, csv_writer, guarded, inert

CELLS = st.text("好1;,\t\n\"' =+-@＝\u200b", max_size=10)


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+1", "@SUM(1)", " =1", "＝1", "-差", "'=1"])
def test_a_cell_that_a_spreadsheet_would_run_is_made_text(cell):
    assert inert(cell) == f"'{cell}"
    for delimiter in ",;\t\r\n":
        assert inert(f"好{delimiter}{cell};") == f"好{delimiter}'{cell};"


@pytest.mark.parametrize("cell", ["", "-5", "-1,5", "+3e8", "a=b", "好-", "好；=1", "'好;'差"])
def test_other_cells_are_left_alone(cell):
    assert inert(cell) == cell


@given(CELLS)
def test_a_guard_is_undone_exactly(cell):
    assert as_written(inert(cell)) == as_written(guarded(cell)) == cell


@given(text=CELLS, other=CELLS, delimiter=st.sampled_from(",;\t"))
@example(text=";=1+1;", other="\n=1", delimiter=",")
def test_no_locale_finds_a_formula_and_the_cells_read_back(
    tmp_path_factory, text, other, delimiter
):
    rows = [["id", "text", "note", "receipts"], ["1", f"{text}字{text}", f"{other}字", "r"]]
    write = csv_writer(stream := io.StringIO(), delimiter)
    for row in rows:
        write(row)
    for split_at in ",;\t":
        for cells in csv.reader(io.StringIO(stream.getvalue(), newline=""), delimiter=split_at):
            assert not any(re.match(r"\s*[-=+@＝]", cell) for cell in cells)
    path = tmp_path_factory.getbasetemp() / "guarded.csv"
    path.write_bytes(stream.getvalue().encode())
    with open_table(path, FileOptions()) as table:
        assert [(row.text, row.cells) for row in table.rows] == [(rows[1][1], rows[1])]


def test_a_list_of_labels_reads_back_and_a_users_own_apostrophe_stays(save):
    write = csv_writer(stream := io.StringIO())
    write(["text", "label", "receipts"])
    write(["好", '["+1", "-1"]', "r"])
    with open_table(save("a.csv", stream.getvalue()), FileOptions(), labelled=True) as table:
        assert next(table.rows).labels == ("+1", "-1")
    assert read_texts([save("b.csv", "text\n'=1\n")]) == ["'=1"]
