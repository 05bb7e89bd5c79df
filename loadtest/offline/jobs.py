"""Labels a folder on one thread: `python -m loadtest.offline.jobs WAY BUNDLE SOURCE OUT`."""

import sys
from collections import deque
from pathlib import Path

from loadtest.offline.engines import start_ray


def bare(bundle: str, source: str, out: str) -> None:
    """The pipeline up to its decisions, on a file of lines. Nothing is written."""
    from glyphgate.batching.group import parts_of
    from glyphgate.classifier import Classifier
    from glyphgate.settings import Settings

    texts = Path(source).read_text(encoding="utf-8").split("\n")
    with Classifier.open(bundle, Settings(device="cpu", threads=1, cache_size=0)) as classifier:
        deque((classifier.answer(part) for part in parts_of(texts)), 0)


def on_spark(bundle: str, source: str, out: str) -> None:
    from pyspark.sql import SparkSession

    from glyphgate.spark import classify

    with SparkSession.builder.getOrCreate() as spark:
        classify(spark.read.parquet(source), model=bundle).write.parquet(out)


def on_ray(bundle: str, source: str, out: str) -> None:
    import ray

    from glyphgate.ray import classify

    start_ray()
    one = ray.data.ActorPoolStrategy(size=1)
    classify(ray.data.read_parquet(source), model=bundle, compute=one).write_parquet(out)


if __name__ == "__main__":
    {"bare": bare, "spark": on_spark, "ray": on_ray}[sys.argv[1]](*sys.argv[2:])
