"""Adds the answers' columns to a Spark DataFrame. Needs the extra `spark`."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from cachetools import LRUCache, cached
from pyspark import Broadcast, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from glyphgate.classifier import Classifier
from glyphgate.offline.parcel import Parcel
from glyphgate.settings import Settings


def classify(
    frame: DataFrame,
    text_column: str | Sequence[str] | None = None,
    model: Path | str | None = None,
    *,
    settings: Settings | None = None,
    columns: Sequence[str] | None = None,
    aggregation: str = "",
) -> DataFrame:
    """`model` is a bundle's folder on the driver, which broadcasts it; by default the example."""
    parcel = Parcel(model, settings, text_column, columns, aggregation)
    added = from_arrow_schema(pa.schema(parcel.added(frame.columns)))
    shipped, key = frame.sparkSession.sparkContext.broadcast(parcel), uuid.uuid4().hex

    def label(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        assert task
        gpus = task.resources().get("gpu")
        classifier = _open(shipped, key, task.cpus(), int(gpus.addresses[0]) if gpus else None)
        return (shipped.value.label(classifier, batch) for batch in batches)

    return frame.mapInArrow(label, StructType([*frame.schema, *added]))


# Spark reuses a Python worker for task after task, and for more than one model.
@cached(LRUCache(2), key=lambda _, *rest: rest)
def _open(shipped: "Broadcast[Parcel]", key: str, threads: int, gpu: int | None) -> Classifier:
    parcel: Parcel = shipped.value
    return parcel.open(threads, gpu)
