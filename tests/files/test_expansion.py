"""Small files that unpack to gigabytes."""

import gzip
import io
import random
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table, read_texts
from glyphgate.files.parquet_batches import MOST_BYTES, ParquetFile, read_batches
from glyphgate.files.parquet_pages import page_sizes
from tests.files.test_reading import SHEET, workbook
from tests.offline.tables import SMALL

MEGABYTE = gzip.compress(b"a" * 2**20)
LIMIT = "over the limit of 16,777,216 characters"
SHARED = (
    b'<Override PartName="/xl/sharedStrings.xml" ContentType="application/vnd.openxmlformats-'
    b'officedocument.spreadsheetml.sharedStrings+xml"/>'
)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.txt.gz", ""),
        ("a.csv.gz", 'text,label\n好,pos\n"'),
        ("a.jsonl.gz", '{"text": "好"}\n' * 60 + '{"text": "'),
        ("a.json.gz", '[{"text": "好"}, {"text": "'),
    ],
    ids=["txt", "csv", "jsonl", "json"],
)
def test_a_huge_line_is_refused_before_its_end_is_unpacked(save, name, start):
    path = save(name, gzip.compress(start.encode()) + MEGABYTE * 40 + b"damaged")
    with pytest.raises(DataError, match=LIMIT):
        read_texts([path], FileOptions(skip_bad_rows=True))


def test_a_row_of_countless_cells_is_refused(save):
    with pytest.raises(DataError, match="row 2 is over the limit of 200,000 cells"):
        read_texts([save("a.csv", "text,label\n" + "," * 300_000)])


def test_an_array_on_one_line_may_be_of_any_size(save):
    item = gzip.compress(b'{"text": "ok", "raw": "') + MEGABYTE + gzip.compress(b'"},')
    path = save("a.json.gz", gzip.compress(b"[") + item * 18 + gzip.compress(b'"end"]'))
    assert read_texts([path]) == ["ok"] * 18 + ["end"]


def test_few_long_lines_are_held_to_find_the_layout(save):
    path = save("a.txt.gz", (MEGABYTE + gzip.compress(b"\n")) * 8 + b"damaged")
    with open_table(path, FileOptions()) as table:
        assert next(table.rows).place == "line 1"


@pytest.mark.parametrize(
    ("is_shared", "filler"),
    [(False, b"a"), (True, b"a"), (True, b"</t></r><r><t>" + b"a" * 999)],
    ids=["inline", "shared", "runs"],
)
def test_a_huge_cell_is_refused(tmp_path, is_shared, filler):
    text = filler * (17 * 2**20 // len(filler))
    with (
        zipfile.ZipFile(io.BytesIO(workbook(SHEET))) as old,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            content = old.read(name)
            if is_shared:
                content = content.replace(b"</Types>", SHARED + b"</Types>")
            else:
                content = content.replace(b"</row>", b"<c><is><t>%s</t></is></c></row>" % text, 1)
            new.writestr(name, content)
        if is_shared:
            new.writestr("xl/sharedStrings.xml", b"<sst><si><r><t>%s</t></r></si></sst>" % text)
    with pytest.raises(DataError, match=r"a cell.* is over the limit of 16 MiB"):
        read_texts([tmp_path / "a.xlsx"])


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        (b"<row>%s</row>" % (b"<c><is><t>%s</t></is></c>" % (b"a" * 2**20) * 18), "16 MiB"),
        (b'<row r="2000000000"><c><v>1</v></c></row>', "100"),
        (b"<row>%s</row>" % (b"<c/>" * 3_000_000), "16,384 cells"),
    ],
    ids=["wide", "far", "empty cells"],
)
def test_a_huge_or_far_row_is_refused(tmp_path, monkeypatch, row, limit):
    monkeypatch.setattr("glyphgate.files.workbook.MOST_ROWS", 100)
    with (
        zipfile.ZipFile(io.BytesIO(workbook(SHEET))) as old,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", row + b"</sheetData>"))
    with pytest.raises(DataError, match=f"limit of {limit}"):
        read_texts([tmp_path / "a.xlsx"])


def test_a_huge_cell_of_parquet_is_refused_by_the_footer(tmp_path):
    pq.write_table(
        pa.table({"text": ["a" * 17 * 2**20]}), tmp_path / "a.parquet", compression="zstd"
    )
    with pytest.raises(DataError, match=r'a\.parquet: a cell of the column "text".* 16 MiB'):
        read_texts([tmp_path / "a.parquet"])


def among_small_rows(path, cell, **options):
    """The noise keeps the column as a whole from expanding a hundredfold."""
    noise = random.Random(0)
    cells = [*(noise.randbytes(200).hex() for _ in range(2048)), cell, "好"]
    table = pa.table({"text": cells, "id": range(len(cells))})
    pq.write_table(table, path, compression="zstd", data_page_size=50_000, **options)
    return path


@pytest.mark.parametrize(
    "options", [{"use_dictionary": False}, {"dictionary_pagesize_limit": 1000}], ids=str
)
def test_a_huge_cell_among_small_rows_of_parquet_is_refused(tmp_path, options):
    path = among_small_rows(tmp_path / "a.parquet", "a" * 17 * 2**20, **options)
    with pytest.raises(DataError, match=r'a\.parquet: a cell of the column "text".* 16 MiB'):
        read_texts([path], FileOptions(skip_bad_rows=True))


@pytest.mark.parametrize("wrap", [pa.DictionaryArray.from_arrays, pa.ListArray.from_arrays])
def test_so_is_one_in_a_dictionary_or_a_list(tmp_path, wrap):
    cells = wrap([0, 1, 2], ["好", "a" * 17 * 2**20, "差"])
    table = pa.table({"text": ["好"] * len(cells), "raw": cells})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(DataError, match=r'a cell of the column "raw.* 16 MiB'):
        read_texts([tmp_path / "a.parquet"])


def test_a_huge_page_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("glyphgate.files.parquet_batches._LARGEST_PAGE", 2**20)
    monkeypatch.setattr(ParquetFile, "iter_batches", None)
    path = among_small_rows(tmp_path / "a.parquet", "a" * 2**22, use_dictionary=False)
    with pytest.raises(DataError, match=r'a page of the column "text".* limit of 1 MiB'):
        read_texts([path])


def test_a_large_cell_that_does_not_expand_is_read_beside_a_page_that_does(tmp_path):
    texts, video = ["好" * 90_000] * 64, random.Random(0).randbytes(17 * 2**20)
    table = pa.table({"text": texts, "video": [video] + [b""] * 63})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd", use_dictionary=False)
    assert read_texts([tmp_path / "a.parquet"]) == texts


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("has_extras", [False, True])
def test_the_pages_of_a_column_add_up_to_its_size(tmp_path, version, has_extras):
    extras = dict.fromkeys(
        ["write_page_checksum", "write_statistics", "use_dictionary"], has_extras
    )
    path = among_small_rows(tmp_path / "a.parquet", "差", data_page_version=version, **extras)
    with path.open("rb") as stream:
        group = ParquetFile(stream).metadata.row_group(0)
        for column in map(group.column, range(2)):
            expansion = sum(size - packed for size, packed in page_sizes(stream, column))
            assert expansion == column.total_uncompressed_size - column.total_compressed_size


def repeating(path, rows, length, **options):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * rows), ["好" * length])
    pq.write_table(pa.table({"text": texts, "id": range(rows)}), path, **options)
    return path


@pytest.mark.parametrize(("rows", "length"), [(400, 90_000), (5, 3_000_000)])
@pytest.mark.parametrize("stays_a_dictionary", [False, True])
def test_a_batch_is_bounded_by_its_decoded_size(tmp_path, rows, length, stays_a_dictionary):
    path = repeating(tmp_path / "a.parquet", rows, length, store_schema=stays_a_dictionary)
    batches = list(read_batches(ParquetFile(io.BytesIO(path.read_bytes()))))
    assert [at for batch in batches for at in batch["id"].to_pylist()] == list(range(rows))
    assert max(map(len, batches)) * 3 * length <= 2 * MOST_BYTES


@pytest.mark.long
def test_a_repeated_text_is_classified_in_bounded_memory(tmp_path):
    """The texts are 1.2 GB when decoded."""
    path = repeating(tmp_path / "a.parquet", 4000, 100_000, store_schema=False)
    program = (
        "import atexit; from glyphgate.cli.main import main\n"
        "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    )
    flags = "--model", SMALL, "--device", "cpu", "--file", path, "--out", tmp_path / "out"
    done = subprocess.run(
        [sys.executable, "-c", program, "classify", *flags],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    assert "4,000 answered" in done.stderr
    assert int(done.stdout.partition("VmHWM:")[2].split()[0]) < 800_000
