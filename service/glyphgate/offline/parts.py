"""Finds and reads the Parquet parts of a table, on a disk or in an object store."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnFinder
from glyphgate.files.encoding import fail_bad_bytes
from glyphgate.files.objects.rows import read_objects
from glyphgate.files.parquet import MAGIC, parquet_items
from glyphgate.files.parquet_batches import ParquetFile, read_batches
from glyphgate.files.table import HEAD_ROWS, FileOptions, Table, listed, warn
from glyphgate.offline.texts import find_texts
from glyphgate.text.display import excerpt, visible

_OBJECT_STORES = "s3", "gcs", "abfs"
FOOTER_THREADS = 8  # an object store takes tens of milliseconds for each
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = "_delta_log/", ".hoodie/", ".metadata.json"


@dataclass(frozen=True)
class Location:
    files: fs.FileSystem
    path: str
    shown: str
    """For messages: without the keys that a URL may hold."""

    @classmethod
    def of(cls, given: str) -> "Location":
        if "://" not in given:
            return cls(fs.LocalFileSystem(), Path(given).resolve().as_posix(), str(Path(given)))
        scheme = urlsplit(given).scheme
        try:
            files, path = fs.FileSystem.from_uri(given)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).replace(given, "…")
            raise DataError(f"the {scheme}:// address cannot be opened: {cause}") from None
        return cls(files, path.rstrip("/"), f"{scheme}://{path.rstrip('/')}")

    def __truediv__(self, name: str) -> "Location":
        return Location(self.files, f"{self.path}/{name}", f"{self.shown}/{visible(name)}")

    def beside(self, name: str) -> "Location":
        path, shown = (whole.rpartition("/")[0] for whole in (self.path, self.shown))
        return Location(self.files, path, shown) / name

    @property
    def address(self) -> str:
        """The same from any working folder, and through any link."""
        return visible(self.path) if self.is_local else self.shown

    @property
    def is_local(self) -> bool:
        return isinstance(self.files, fs.LocalFileSystem)

    @property
    def is_object(self) -> bool:
        return self.files.type_name in _OBJECT_STORES

    def holds(self, other: "Location") -> bool:
        same_store = self.files.type_name == other.files.type_name
        return same_store and PurePosixPath(other.path).is_relative_to(self.path)

    def info(self) -> fs.FileInfo:
        with self.blaming():
            return self.files.get_file_info(self.path)

    def listing(self) -> dict[str, fs.FileInfo]:
        """Every file below it, by its path from here, in order."""
        with self.blaming():
            selector = fs.FileSelector(self.path, allow_not_found=True, recursive=True)
            found = sorted(self.files.get_file_info(selector), key=lambda info: info.path)
        return {info.path[len(self.path) + 1 :]: info for info in found if info.is_file}

    @contextmanager
    def parquet(self) -> Iterator[ParquetFile]:
        with self.blaming(), self.files.open_input_file(self.path) as stream:
            yield ParquetFile(stream)

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowInvalid as error:
            cause = f"not a whole Parquet file ({excerpt(str(error), 80)})"
            raise DataError(f"{self.shown}: {cause}; copy it again, or move it away") from error
        except (pa.ArrowException, OSError) as error:
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else excerpt(str(error), 300)
            raise DataError(f"{self.shown}: {cause}") from error


@dataclass(frozen=True, eq=False)
class Part:
    location: Location
    name: str
    """Its path within the table."""
    stamp: str
    """Its size and time, which a copy may keep though its content differs."""
    rows: int
    schema: pa.Schema = field(repr=False)
    """Without the file's metadata."""
    text_columns: tuple[str, ...]

    @property
    def partition(self) -> dict[str, str | None]:
        """What Hive's folders, such as `day=2026-01-31`, say of all its rows."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1])
        return {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, equals, value in pairs
            if equals and unquote(key) not in self.schema.names
        }

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """At least one, so that a part without rows is not lost."""
        with self.location.parquet() as file, _naming(self.location):
            if not self.rows:
                yield pa.RecordBatch.from_pylist([], file.schema_arrow)
            yield from read_batches(file, columns)

    def digest(self) -> str:
        content, location = hashlib.sha256(), self.location
        with location.blaming(), location.files.open_input_stream(location.path, None) as stream:
            while block := stream.read(4 << 20):
                content.update(block)
        return content.hexdigest()


def is_data(name: str) -> bool:
    """Not a marker such as `_SUCCESS`, a checksum, or work in progress. This is Spark's rule."""
    steps = name.split("/")
    hidden = any(step[:1] == "." or (step[:1] == "_" and "=" not in step) for step in steps)
    return not hidden and not name.endswith(("_$folder$", "._COPYING_"))


def find_parts(source: Location, options: FileOptions, prefix: str = "") -> list[Part]:
    """Of a folder or one file. Every footer is read, so that faults show before the work."""
    if (info := source.info()).type == fs.FileType.NotFound:
        raise DataError(f"{source.shown}: No such file or directory")
    listing = {} if info.is_file else source.listing()
    if any(log in f"{name}/" for name in listing for log in _TABLE_LOGS):
        raise DataError(
            f"{source.shown}: is a Delta, Hudi or Iceberg table, whose files also hold deleted "
            "rows; read it with glyphgate.spark, or export it as plain Parquet"
        )
    finder, schemas = ColumnFinder(options, labelled=False), dict[pa.Schema, pa.Schema]()
    finder.forget_numbers()

    def inspect(name: str) -> Part | None:
        location, own = (source, info) if info.is_file else (source / name, listing[name])
        if not (info.is_file or name.lower().endswith(".parquet") or _has_magic(location)):
            return None
        with location.parquet() as file:
            rows, schema = file.metadata.num_rows, file.schema_arrow.remove_metadata()
        with _naming(location):
            texts = find_texts(schema, finder)
        name, stamp = name if info.is_file else prefix + name, f"{own.size} {own.mtime_ns}"
        return Part(location, name, stamp, rows, schemas.setdefault(schema, schema), texts)

    names = [info.base_name] if info.is_file else list(filter(is_data, listing))
    with ThreadPoolExecutor(FOOTER_THREADS) as pool:
        found = list(pool.map(inspect, names))
    if not any(found):
        raise DataError(f"{source.shown}: holds no Parquet files")
    if others := [name for name, part in zip(names, found, strict=True) if not part]:
        warn(f"{source.shown}: files that are not Parquet are not read: {listed(others)}")
    parts = list(filter(None, found))
    for part in {id(one.schema): one for one in reversed(parts) if one.rows}.values():
        with part.location.parquet() as file, _naming(part.location):
            head = [list(item.values()) for _, item in islice(parquet_items(file, {}), HEAD_ROWS)]
            finder.look_over(part.schema.names, head)
    for doubt in dict.fromkeys(finder.warnings):
        warn(f"{source.shown}: {doubt}")
    return parts


@contextmanager
def _naming(location: Location) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{location.shown}: {error}") from error


def partition_fields(parts: Sequence[Part]) -> list[pa.Field]:
    """A key whose values are all small whole numbers is a number. A code such as 007 stays text."""
    is_number: dict[str, bool] = {}
    for part in parts:
        for key, value in part.partition.items():
            fits = value is None or bool(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", value))
            is_number[key] = is_number.get(key, True) and fits
    return [pa.field(key, pa.int32() if own else pa.string()) for key, own in is_number.items()]


class Dataset:
    """A folder or a URL, for the outputs that are written row by row."""

    def __init__(self, source: str, options: FileOptions) -> None:
        self._location, self._options = Location.of(source), options
        self._parts = find_parts(self._location, options)

    def __str__(self) -> str:
        return self._location.shown

    def table(self) -> Table:
        finder = ColumnFinder(self._options, labelled=False)
        finder.forget_numbers()
        table = read_objects(self._items(), finder)
        table.rows = fail_bad_bytes(table.rows, "utf-8")
        return table

    def _items(self) -> Iterator[tuple[str, object]]:
        types = {own.name: own.type for own in partition_fields(self._parts)}
        for part in self._parts:
            shared = {
                key: pa.scalar(value).cast(types[key]).as_py()
                for key, value in part.partition.items()
            }
            with part.location.parquet() as file, _naming(part.location):
                for place, item in parquet_items(file, {}):
                    yield f"{visible(part.name)}: {place}", item | shared


def _has_magic(location: Location) -> bool:
    """Hive's parts have no ending."""
    with location.blaming(), location.files.open_input_file(location.path) as stream:
        return bool(stream.read(len(MAGIC)) == MAGIC)
