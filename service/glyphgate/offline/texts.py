"""The texts of an Arrow table: one column, or several that are joined."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from glyphgate.errors import DataError
from glyphgate.files.columns import FIELD_SEPARATOR, ColumnFinder
from glyphgate.pipeline.arrow import holds_text
from glyphgate.text.display import excerpt


def find_texts(schema: pa.Schema, finder: ColumnFinder) -> tuple[str, ...]:
    fields = [*schema, *_inside(list(schema))]
    texts = [fields[at] for at in finder.text.find_all([own.name for own in fields])]
    for text in texts:
        if not holds_text(text.type):
            raise DataError(
                f'the column "{excerpt(text.name)}" holds {text.type}, not text; choose another '
                "with --text-column"
            )
    return tuple(text.name for text in texts)


def _inside(fields: Sequence[pa.Field]) -> Iterator[pa.Field]:
    """The members of structs, with names such as `fields.text`."""
    for own in fields:
        if pa.types.is_struct(own.type):
            yield from own.flatten()
            yield from _inside(own.flatten())


def joined_texts(rows: pa.RecordBatch | pa.Table, names: Sequence[str]) -> pa.Array:
    if len(names) == 1:
        return _column(rows, names[0])
    # As bytes, so that a text which is not UTF-8 still fails alone.
    parts = [_column(rows, name).cast(pa.large_binary()).fill_null(b"") for name in names]
    separator = pa.scalar(FIELD_SEPARATOR.encode(), pa.large_binary())
    return pc.binary_join_element_wise(*parts, separator)


def _column(rows: pa.RecordBatch | pa.Table, name: str) -> pa.Array:
    if name in rows.schema.names:
        return rows[name]
    outer, _, member = name.rpartition(".")
    return pc.struct_field(_column(rows, outer), member)
