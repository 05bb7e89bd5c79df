"""The sizes of a Parquet column's pages, which pyarrow does not tell.

Each page starts with a header in Thrift's compact protocol, whose fields 2 and 3 are its sizes.
"""

import io
from collections.abc import Iterator
from typing import IO

import pyarrow.parquet as pq

_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_DEEPEST = 3  # a page's header holds its kind's header, which holds statistics
_LONGEST_HEADER = 64 << 10


def page_sizes(stream: IO[bytes], column: pq.ColumnChunkMetaData) -> Iterator[tuple[int, int]]:
    """Each page's bytes when unpacked, and as stored. It ends at a header that it cannot read."""
    # Writers leave an offset at 0 if the column has no such page.
    offsets = column.dictionary_page_offset, column.data_page_offset
    at = min(filter(None, offsets), default=0)
    end = at + column.total_compressed_size
    while at < end:
        stream.seek(at)
        header = io.BytesIO(stream.read(_LONGEST_HEADER))  # an object store pays for each read
        try:
            fields = _integer_fields(header, _DEEPEST)
            size, packed = fields[2], fields[3]
        except (LookupError, OverflowError, ValueError):
            return  # Arrow says what is wrong, if anything is
        at += header.tell() + packed
        yield size, packed


def _integer_fields(stream: IO[bytes], depth: int) -> dict[int, int]:
    """Reads a struct to its end. A page's header has no negative size and no list."""
    fields, number = {}, 0
    while head := stream.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _varint(stream) >> 1
        if kind in _INTEGERS:
            fields[number] = _varint(stream) >> 1
        elif kind == _BINARY:
            stream.seek(_varint(stream), io.SEEK_CUR)
        elif kind == _STRUCT and depth > 1:
            _integer_fields(stream, depth - 1)
        elif kind not in _BOOLEANS:
            raise ValueError("not a page's header")
    return fields


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        more, bits = divmod(stream.read(1)[0], 128)
        value |= bits << shift
        if not more:
            return value
    raise ValueError("not a number")
