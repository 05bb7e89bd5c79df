"""Reads Parquet in batches that are bounded by their size in memory.

A file's own figures do not give that size: a dictionary stores a text once, however many rows hold
it. So a few rows are read at a time, measured, and joined.
"""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glyphgate.errors import DataError
from glyphgate.files.parquet_pages import page_sizes
from glyphgate.text.display import excerpt

MOST_ROWS, MOST_BYTES = 8192, 8 << 20  # in one batch
_READ_ROWS, _READ_BYTES = 128, 64 << 20  # in one read, at worst
_COPIED_FOR_A_ROW = 10_000
_LARGEST_CELL, _MOST_EXPANSION = 16 << 20, 100  # a video may be larger, but does not expand
_NEVER_EXPAND = ("UNCOMPRESSED", "SNAPPY")  # Snappy packs by 22 to 1 at most
_LARGEST_PAGE = 320 << 20  # pyarrow puts 1,024 of the longest Chinese texts in one page


class ParquetFile(pq.ParquetFile):  # type: ignore[misc]
    """Keeps its stream, from which the sizes of its pages are read."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(
            stream,
            # Without a buffer's size, each column of a row group is read into memory whole.
            buffer_size=1 << 20,
            pre_buffer=False,
            # Spark's INT96 times would overflow as nanoseconds, at such dates as 9999-12-31.
            coerce_int96_timestamp_unit="us",
        )
        self.stream = stream


def read_batches(file: ParquetFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    coded = {own.name for own in file.schema_arrow if pa.types.is_dictionary(own.type)}
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        _check_packed(file, group)
        step = _rows_to_read(group, coded)
        held, rows, size = list[pa.RecordBatch](), 0, 0
        for batch in file.iter_batches(step, [number], columns, use_threads=False):
            held.append(batch)
            rows += len(batch)
            size += _decoded_size(batch) if coded else batch.get_total_buffer_size()
            if size > _LARGEST_CELL:
                _check_unpacked(file, group, batch)
            if rows + step > MOST_ROWS or size >= MOST_BYTES:
                yield from _within_limit(pa.concat_batches(held))
                held, rows, size = [], 0, 0
        if held:
            yield pa.concat_batches(held)


def _check_packed(file: ParquetFile, group: pq.RowGroupMetaData) -> None:
    """Arrow unpacks a page whole, so the largest must be refused by their stated sizes."""
    for column in map(group.column, range(group.num_columns)):
        size, packed = column.total_uncompressed_size, column.total_compressed_size
        if size > max(_LARGEST_CELL * group.num_rows, _MOST_EXPANSION * packed):
            raise _huge_cell(column)
        if _has_expanding_page(file, column, _LARGEST_PAGE):
            raise DataError(
                f'a page of the column "{excerpt(column.path_in_schema)}" unpacks to over the '
                f"limit of {_LARGEST_PAGE >> 20} MiB; shorten its longest cells, or write it again "
                "in smaller row groups"
            )


def _check_unpacked(file: ParquetFile, group: pq.RowGroupMetaData, batch: pa.RecordBatch) -> None:
    """Finds a huge cell in a smaller page, before a reader makes its many copies of it."""
    for at, name in enumerate(batch.schema.names):
        parts = _within_limit(batch.select([at]))
        if any(_decoded_size(part) > _LARGEST_CELL for part in parts):
            for column in map(group.column, range(group.num_columns)):
                is_own = f"{column.path_in_schema}.".startswith(f"{name}.")
                if is_own and _has_expanding_page(file, column, _LARGEST_CELL):
                    raise _huge_cell(column)


def _has_expanding_page(file: ParquetFile, column: pq.ColumnChunkMetaData, least: int) -> bool:
    # The footer clears most columns, so that their pages' headers need not be read.
    if column.total_uncompressed_size <= least or column.compression in _NEVER_EXPAND:
        return False
    pages = page_sizes(file.stream, column)
    return any(size > max(least, _MOST_EXPANSION * packed) for size, packed in pages)


def _huge_cell(column: pq.ColumnChunkMetaData) -> DataError:
    return DataError(
        f'a cell of the column "{excerpt(column.path_in_schema)}" unpacks to over the limit of '
        f"{_LARGEST_CELL >> 20} MiB; shorten it"
    )


def _rows_to_read(group: pq.RowGroupMetaData, coded: set[str]) -> int:
    """`coded` names the columns that stay dictionaries in memory, and so do not expand."""
    rows = max(group.num_rows, 1)
    longest, copied = group.total_byte_size // rows, 0
    for column in map(group.column, range(group.num_columns)):
        if column.physical_type != "BYTE_ARRAY":
            continue
        # No value is longer than its dictionary or, where values share their starts, its column.
        size = column.total_uncompressed_size
        if column.has_dictionary_page:
            stored = column.data_page_offset - column.dictionary_page_offset
            size = size * stored // max(column.total_compressed_size, 1)
        elif "DELTA_BYTE_ARRAY" not in column.encodings or size > _READ_BYTES // 4:
            continue
        if column.path_in_schema in coded:
            copied += size
        else:
            longest = max(longest, size * column.num_values // rows)
    safe = min(_READ_BYTES // max(longest, 1), _READ_ROWS)
    # Arrow copies such a dictionary for every read, so a large one needs longer reads.
    return int(max(safe, min(copied // _COPIED_FOR_A_ROW, MOST_ROWS), 1))


def _decoded_size(batch: pa.RecordBatch) -> int:
    size = 0
    for column in batch.columns:
        if pa.types.is_dictionary(column.type):
            lengths = pc.binary_length(column.dictionary).take(column.indices)
            size += pc.sum(lengths).as_py() or 0
        else:
            size += column.nbytes
    return size


def _within_limit(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if len(batch) < 2 or _decoded_size(batch) < 2 * MOST_BYTES:
        yield batch
    else:
        yield from _within_limit(batch[: len(batch) // 2])
        yield from _within_limit(batch[len(batch) // 2 :])
