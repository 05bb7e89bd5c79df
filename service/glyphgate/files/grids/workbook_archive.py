"""The zip file around a workbook, whose parts may be a thousand times as large as it is."""

import re
from collections.abc import Iterator
from io import BufferedIOBase
from typing import IO, Any
from zipfile import ZipFile

from openpyxl.utils.cell import range_boundaries

from glyphgate.errors import DataError

LARGEST_ITEM = 16 << 20  # a row or a shared text, in bytes of XML
LARGEST_TABLE, MOST_EXPANSION = 128 << 20, 100
_ITEM = re.compile(rb"<(?:\w+:)?(?:si|row|mergeCell|hyperlink)[\s>]")
MOST_COLUMNS = 16_384
_CELL = re.compile(rb"<(?:\w+:)?c[\s/>]")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_BLOCK = 1 << 20


class Archive(ZipFile):
    """Stops at a huge cell or row while it is unpacked, before a parser holds all of it."""

    def open(self, name: Any, *arguments: Any, **options: Any) -> Any:
        info = self.getinfo(name)
        is_huge = info.file_size > max(LARGEST_TABLE, MOST_EXPANSION * info.compress_size)
        return _Part(super().open(name, *arguments, **options), is_huge and "sheets/" not in name)

    def merged_ranges(self, sheet: str) -> Iterator[tuple[int, int, int]]:
        """The first row, last row and first column of each. They stand after a sheet's cells."""
        with self.open(sheet) as part:
            text = b""
            while block := part.read(_BLOCK):
                text = text[-64:] + block
                for found in _MERGED.findall(text):
                    column, first, _, last = range_boundaries(found.decode())
                    yield first, last, column


class _Part(BufferedIOBase):
    def __init__(self, stream: IO[bytes], is_huge_table: bool) -> None:
        """A sheet is read row by row. Any other part, such as the table of texts, is held whole."""
        self._stream, self._is_huge_table, self._in_item = stream, is_huge_table, 0
        self._cells = 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_BLOCK), b""))
        block = self._stream.read(size)
        if _ITEM.search(block):
            self._in_item = self._cells = 0
        else:
            self._in_item += len(block)
            self._cells += len(_CELL.findall(block))
        if self._cells > MOST_COLUMNS:
            raise DataError(f"a row is over a sheet's limit of {MOST_COLUMNS:,} cells; delete it")
        if self._in_item > LARGEST_ITEM:
            raise DataError(
                f"a cell, a row or a part without rows is over the limit of {LARGEST_ITEM >> 20} "
                "MiB; Excel's own limit for a cell is 32,767 characters, so shorten it"
            )
        if self._is_huge_table:
            raise DataError(
                f"its texts unpack to over the limit of {LARGEST_TABLE >> 20} MiB and "
                f"{MOST_EXPANSION} times their size; shorten its cells, or save it as CSV"
            )
        return block

    def close(self) -> None:
        self._stream.close()
        super().close()
