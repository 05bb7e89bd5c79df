"""Adds the answers' columns to a Ray Dataset. Needs the extra `ray`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
from ray.data import Dataset

from glyphgate.offline.parcel import Parcel
from glyphgate.settings import Settings


def classify(
    dataset: Dataset,
    text_column: str | Sequence[str] | None = None,
    model: Path | str | None = None,
    *,
    settings: Settings | None = None,
    columns: Sequence[str] | None = None,
    aggregation: str = "",
    **options: Any,
) -> Dataset:
    """`model` is a bundle's folder on the driver, which puts it in Ray's object store.

    `options` go to `map_batches`, such as `num_cpus` and `num_gpus` for each actor.
    """
    shipped = ray.put(Parcel(model, settings, text_column, columns, aggregation))
    options = {"num_cpus": 1, "batch_size": 8192, "udf_modifying_row_count": False} | options
    return dataset.map_batches(
        Classify, fn_constructor_args=[shipped], batch_format="pyarrow", **options
    )


class Classify:
    """One for each actor."""

    def __init__(self, shipped: "ray.ObjectRef[Parcel]") -> None:
        cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
        self._parcel: Parcel = ray.get(shipped)
        # An actor sees only the GPUs that are its own.
        self._classifier = self._parcel.open(max(int(cores), 1), 0 if ray.get_gpu_ids() else None)

    def __call__(self, rows: pa.Table) -> pa.Table:
        return self._parcel.label(self._classifier, rows)
