"""Which columns hold the text and the labels."""

from glyphgate.files.columns.column import Column, ColumnError
from glyphgate.files.columns.finder import ColumnFinder
from glyphgate.files.columns.layout import FIELD_SEPARATOR, Layout

__all__ = ["FIELD_SEPARATOR", "Column", "ColumnError", "ColumnFinder", "Layout"]
