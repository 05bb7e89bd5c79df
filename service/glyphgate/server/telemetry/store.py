"""Counts that cost little to keep, and that add up across processes.

prometheus-client takes a lock for each update, and its mode for several processes goes through
files and has no callback gauges.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat
from typing import NamedTuple

from prometheus_client import core
from prometheus_client.utils import floatToGoString


class Family(NamedTuple):
    """A histogram if it has buckets, a counter if its name ends in `_total`, and else a gauge."""

    name: str
    help: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()


Counts = dict[tuple[str, tuple[str, ...]], list[float]]
"""By a family's name and label values: each bucket's count, the overflow's, and last the sum."""


class MetricStore:
    """One thread at a time may write to it, while any reads."""

    def __init__(self) -> None:
        self._counts: Counts = {}

    @staticmethod
    def total(*stores: "MetricStore") -> "MetricStore":
        total = MetricStore()
        for store in stores:
            total.add_all(store._counts.copy())
        return total

    def add(self, family: Family, amount: float, *labels: str) -> None:
        self._series(family, labels)[-1] += amount

    def set(self, family: Family, value: float, *labels: str) -> None:
        self._series(family, labels)[-1] = value

    def observe(self, family: Family, value: float, *labels: str, times: int = 1) -> None:
        series = self._series(family, labels)
        series[bisect_left(family.buckets, value)] += times
        series[-1] += value * times

    def observe_all(self, family: Family, values: list[float], *labels: str) -> None:
        series = self._series(family, labels)
        for bucket in map(bisect_left, repeat(family.buckets), values):
            series[bucket] += 1
        series[-1] += sum(values)

    def totals(self, family: Family) -> list[tuple[tuple[str, ...], float]]:
        """Each series of a counter: its label values, and its count."""
        counts = self._counts.copy().items()
        return [(labels, row[-1]) for (name, labels), row in counts if name == family.name]

    def take(self) -> Counts:
        """What was counted since the last time."""
        counts, self._counts = self._counts, {}
        return counts

    def add_all(self, counts: Counts) -> None:
        for key, series in counts.items():
            if own := self._counts.get(key):
                series = [old + new for old, new in zip(own, series, strict=True)]
            self._counts[key] = series

    def collect(self, families: Sequence[Family]) -> Iterator[core.Metric]:
        counts = self._counts.copy()
        for family in families:
            rows = {labels: [*row] for (name, labels), row in counts.items() if name == family.name}
            if not family.labels and (family.buckets or family.name.endswith("_total")):
                rows.setdefault((), [0.0] * (len(family.buckets) + 2))
            yield _metric(family, rows)

    def _series(self, family: Family, labels: tuple[str, ...]) -> list[float]:
        key = family.name, labels
        return self._counts.get(key) or self._counts.setdefault(
            key, [0.0] * (len(family.buckets) + 2)
        )


def _metric(family: Family, rows: dict[tuple[str, ...], list[float]]) -> core.Metric:
    name = f"glyphgate_{family.name}"
    if not family.buckets:
        kind = core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily
        metric = kind(name, family.help, labels=family.labels)
        for labels, row in rows.items():
            metric.add_metric(labels, row[-1])
        return metric
    histogram = core.HistogramMetricFamily(name, family.help, labels=family.labels)
    bounds = [*map(floatToGoString, family.buckets), "+Inf"]
    for labels, row in rows.items():
        histogram.add_metric(labels, list(zip(bounds, accumulate(row), strict=False)), row[-1])
    return histogram
