"""Writes a Parquet file that appears only when it is whole, and keeps its source's types."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from glyphgate.errors import DataError
from glyphgate.files.output import drafting, not_moved
from glyphgate.offline.parts import Location, Part, partition_fields
from glyphgate.text.display import excerpt

GROUP_ROWS, GROUP_BYTES = 65_536, 32 << 20  # a row group is held in memory until it is written
DRAFT = re.compile(r"(.*/)?\.[^/]*\.\d+\.part")
_WAY_OUT = "write a folder instead, or a .csv or .jsonl file"
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_STALE = b"parquet.avro.schema", b"avro.schema", b"iceberg.schema", b"glyphgate"
_SPARK_TYPES = {"string": "string", "float": "float", "bool": "boolean", "int32": "integer"}


def with_partitions(parts: Sequence[Part]) -> pa.Schema:
    """One schema for the rows of all the parts, with the partitions as columns."""
    fields, *others = schemas = list(dict.fromkeys(part.schema for part in parts))
    try:
        if others:
            fields = [
                own.with_nullable(own.nullable or any(own.name not in one.names for one in schemas))
                for own in pa.unify_schemas(schemas, promote_options="permissive")
            ]
    except pa.ArrowException as error:
        raise DataError(
            f"the parts' columns do not fit in one file ({excerpt(str(error), 200)}); {_WAY_OUT}"
        ) from error
    names = {own.name for own in fields}
    schema = pa.schema(
        [*fields, *(one for one in partition_fields(parts) if one.name not in names)]
    )
    for part in parts if others else ():
        _check_casts(part, schema)
    return schema


def _check_casts(part: Part, schema: pa.Schema) -> None:
    """The type that two parts have in common may not hold their values, as a double no long id."""
    kinds = {own.name: schema.field(own.name).type for own in part.schema}
    changed = [own.name for own in part.schema if own.type not in (kinds[own.name], pa.null())]
    for batch in part.batches(changed) if changed else ():
        for name in changed:
            if not _survives(batch[name], kinds[name]):
                raise DataError(
                    f'{part.location.shown}: the column "{excerpt(name)}" holds '
                    f"{batch[name].type}, and to fit in one file with the other parts it would "
                    f"become {kinds[name]}, which changes its values; {_WAY_OUT}"
                )


def _survives(column: pa.Array, kind: pa.DataType) -> bool:
    try:
        cast = column.cast(kind)  # Arrow checks this for every type but a decimal
        return not pa.types.is_decimal(column.type) or cast.cast(column.type).equals(column)
    except pa.ArrowException:
        return False


def conformed(batch: pa.RecordBatch, part: Part, schema: pa.Schema) -> list[pa.Array]:
    """The batch's columns as `with_partitions` has them."""
    partition = part.partition

    def column(own: pa.Field) -> pa.Array:
        if own.name in batch.schema.names:
            return batch[own.name].cast(own.type)
        return pa.repeat(pa.scalar(partition.get(own.name)).cast(own.type), len(batch))

    fields = list(schema)
    is_start = fields[: batch.num_columns] == list(batch.schema)  # even where two share a name
    kept = list(batch.columns) if is_start else []
    return kept + list(map(column, fields[len(kept) :]))


class Writer:
    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer, self._held = writer, list[pa.RecordBatch]()

    def write(self, columns: Sequence[pa.Array]) -> None:
        self._held.append(pa.record_batch(columns, schema=self._writer.schema))
        size = sum(batch.get_total_buffer_size() for batch in self._held)
        if sum(map(len, self._held)) >= GROUP_ROWS or size >= GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if any(map(len, self._held)):
            self._writer.write_table(pa.Table.from_batches(self._held))
        self._held = []

    def add_to_footer(self, key: str, value: str) -> None:
        self._writer.add_key_value_metadata({key: value})


@contextmanager
def open_parquet(
    target: Location, fields: Iterable[pa.Field], like: Part | None = None
) -> Iterator[Writer]:
    """`like` is the source, whose metadata and way of storing times are kept."""
    schema, int96 = pa.schema(fields), False
    if like:
        with like.location.parquet() as file:
            schema = schema.with_metadata(_metadata(file.schema_arrow.metadata or {}, schema))
            times = [column for column in file.schema if column.logical_type.type == "TIMESTAMP"]
            # The option holds for every column of times, or for none.
            int96 = not times and any(column.physical_type == "INT96" for column in file.schema)
    with (
        _drafting(target) as draft,
        pq.ParquetWriter(draft, schema, target.files, use_deprecated_int96_timestamps=int96) as own,
    ):
        writer = Writer(own)
        yield writer
        writer.flush()


@contextmanager
def _drafting(target: Location) -> Iterator[str]:
    if target.is_local:
        with drafting(Path(target.path)) as path:
            yield str(path)
        return
    # Closing a stream after a fault would publish half a file, so a store needs a draft too.
    draft = target.beside(f".{PurePosixPath(target.path).name}.{os.getpid()}.part")
    try:
        with target.blaming():
            yield draft.path
    except BaseException:
        with suppress(OSError):
            draft.files.delete_file(draft.path)
        raise
    try:
        _move(draft, target)
    except (pa.ArrowException, OSError) as error:
        raise not_moved(target.shown, draft.shown, error) from error


def _move(draft: Location, target: Location) -> None:
    """S3 moves no file over 5 GiB, and Azure may move none. Both take an upload whole or not."""
    try:
        target.files.move(draft.path, target.path)
    except (pa.ArrowException, OSError):
        if not target.is_object:
            raise
        # Straight from the draft, a failed read would close the upload, and so publish half.
        with tempfile.TemporaryDirectory() as folder:
            copy = str(Path(folder, "output"))
            fs.copy_files(draft.path, copy, source_filesystem=draft.files)
            fs.copy_files(copy, target.path, destination_filesystem=target.files)
        with suppress(OSError):
            draft.files.delete_file(draft.path)


def _metadata(source: dict[bytes, bytes], schema: pa.Schema) -> dict[bytes, bytes]:
    """Spark believes its own copy of the schema, and would not see columns that the copy lacks."""
    kept = {key: value for key, value in source.items() if key not in (*_STALE, _SPARK_SCHEMA)}
    with suppress(LookupError, TypeError, ValueError):
        known = {own["name"]: own for own in json.loads(source[_SPARK_SCHEMA])["fields"]}
        fields = [known.get(own.name) or _spark_field(own) for own in schema]
        kept[_SPARK_SCHEMA] = json.dumps({"type": "struct", "fields": fields}).encode()
    return kept


def _spark_field(own: pa.Field) -> dict[str, Any]:
    return {"name": own.name, "type": _spark_type(own.type), "nullable": True, "metadata": {}}


def _spark_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": list(map(_spark_field, kind))}
    if pa.types.is_map(kind):
        key, value = _spark_type(kind.key_type), _spark_type(kind.item_type)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": True}
    return _SPARK_TYPES[str(kind)]
