"""Parquet, with the names that Hugging Face's data sets keep for their numbered labels."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from glyphgate.errors import DataError
from glyphgate.files.columns import Column, ColumnFinder
from glyphgate.files.encoding import MARK_BAD_BYTES
from glyphgate.files.objects.rows import read_objects
from glyphgate.files.table import Table, distinct_names
from glyphgate.text.display import excerpt

MAGIC = b"PAR1"
_UNLABELLED = -1  # what Hugging Face stores in a test split whose labels are secret


def require_pyarrow() -> None:
    try:
        import_module("pyarrow.parquet")
    except ImportError as error:
        raise DataError(
            'Parquet needs pyarrow; in a clone, pip install ".[parquet]" in this environment'
        ) from error


def is_parquet(source: str) -> bool:
    """Whether it is a URL, a Parquet file, or a folder with some. Hive's files have no ending."""

    def is_part(file: Path) -> bool:
        if file.suffix.lower() == ".txt" or not file.is_file():
            return False
        with file.open("rb") as stream:
            return file.suffix.lower() == ".parquet" or stream.read(len(MAGIC)) == MAGIC

    if Path(source).is_dir():
        return any(map(is_part, Path(source).rglob("*")))
    return "://" in source or source.lower().endswith(".parquet")


def read_parquet(stream: IO[bytes], finder: ColumnFinder) -> Table:
    require_pyarrow()
    from glyphgate.files.parquet_batches import ParquetFile

    finder.forget_numbers()
    with _parsing():
        file = ParquetFile(stream)
        schema = file.schema_arrow
    for column in (finder.text, finder.label)[: 1 + finder.labelled]:
        names = [schema.names[at] for at in column.candidates(schema.names)]
        if twins := [name for name in names if names.count(name) > 1]:  # a row would number them
            Column(column.role, (), twins[0]).find(schema.names)
    classes = {} if finder.options.label_names else _class_names(schema.metadata or {})
    return read_objects(parquet_items(file, classes), finder)


@contextmanager
def _parsing() -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError, OverflowError, ValueError) as error:
        raise DataError(
            f"not a whole Parquet file ({excerpt(str(error), 80)}); download it again, with Git "
            "LFS if it is from a repository"
        ) from error


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[object]]:
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
    except (AttributeError, LookupError, TypeError, ValueError):
        return {}
    found = {}
    for column, feature in features:
        match feature:
            case {"names": [*names]} | {"feature": {"names": [*names]}} | [{"names": [*names]}]:
                found[column] = names
    return found


def parquet_items(
    file: Any, classes: dict[str, list[object]]
) -> Iterator[tuple[str, dict[str, object]]]:
    from glyphgate.files.parquet_batches import read_batches

    number, names = 0, distinct_names(file.schema_arrow.names)
    with _parsing():
        for batch in read_batches(file):
            for values in zip(*map(_values, batch.columns), strict=True):
                number, item = number + 1, dict(zip(names, values, strict=True))
                for column in classes.keys() & item.keys():
                    item[column] = _named(item[column], classes[column])
                yield f"row {number}", item


def _values(column: Any) -> Any:
    """Python has no times with nanoseconds or past the year 9999, so Arrow writes those as text."""
    import pyarrow

    try:
        return column.to_pylist()
    except UnicodeError:
        cells = column.cast(pyarrow.large_binary()).to_pylist()
        return [(cell or b"").decode(errors=MARK_BAD_BYTES) for cell in cells]
    except (OverflowError, ValueError):
        return column.cast(_times_as_text(column.type)).to_pylist()


def _times_as_text(kind: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_times_as_text(field.type)) for field in kind])
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(_times_as_text(kind.key_type), _times_as_text(kind.item_type))
    if pyarrow.types.is_nested(kind):
        return pyarrow.large_list(_times_as_text(kind.value_type))
    return pyarrow.string() if pyarrow.types.is_temporal(kind) else kind


def _named(value: object, names: list[object]) -> object:
    if isinstance(value, list):
        return [_named(one, names) for one in value]
    if value == _UNLABELLED:
        return None
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value
