"""Reads Parquet in batches that are bounded by their size in memory.

A file's own figures do not give that size: a dictionary stores a text once, however many rows hold
it. So a few rows are read at a time, measured, and joined.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glyphgate.errors import DataError
from glyphgate.text.display import excerpt

MOST_ROWS, MOST_BYTES = 8192, 8 << 20  # in one batch
_READ_ROWS, _READ_BYTES = 128, 64 << 20  # in one read, at worst
_COPIED_FOR_A_ROW = 10_000
_LARGEST_CELL, _MOST_EXPANSION = 16 << 20, 100  # a video may be larger, but does not expand


def read_batches(
    file: pq.ParquetFile, columns: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    coded = {own.name for own in file.schema_arrow if pa.types.is_dictionary(own.type)}
    for number in range(file.num_row_groups):
        _check_cells(file.metadata.row_group(number))
        step = _rows_to_read(file.metadata.row_group(number), coded)
        held, rows, size = list[pa.RecordBatch](), 0, 0
        for batch in file.iter_batches(step, [number], columns, use_threads=False):
            held.append(batch)
            rows += len(batch)
            size += _decoded_size(batch) if coded else batch.get_total_buffer_size()
            if rows + step > MOST_ROWS or size >= MOST_BYTES:
                yield from _within_limit(pa.concat_batches(held))
                held, rows, size = [], 0, 0
        if held:
            yield pa.concat_batches(held)


def _check_cells(group: pq.RowGroupMetaData) -> None:
    """Arrow unpacks a page whole, so only the footer can tell of a huge cell in time."""
    for column in map(group.column, range(group.num_columns)):
        size, packed = column.total_uncompressed_size, column.total_compressed_size
        if size > max(_LARGEST_CELL * group.num_rows, _MOST_EXPANSION * packed):
            raise DataError(
                f'a cell of the column "{excerpt(column.path_in_schema)}" unpacks to over the '
                f"limit of {_LARGEST_CELL >> 20} MiB; shorten it"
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
