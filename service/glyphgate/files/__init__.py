"""The one reader of users' data: tables, JSON, Parquet, lines of text and folders of texts."""

from glyphgate.files.examples import Example, read_any, read_examples, read_rows, read_texts
from glyphgate.files.formats import STANDARD_INPUT, open_table
from glyphgate.files.table import FileOptions, Row, RowFormat, Table

__all__ = [
    "STANDARD_INPUT",
    "Example",
    "FileOptions",
    "Row",
    "RowFormat",
    "Table",
    "open_table",
    "read_any",
    "read_examples",
    "read_rows",
    "read_texts",
]
