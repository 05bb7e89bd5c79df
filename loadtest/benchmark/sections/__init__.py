"""The benchmark's sections, by the names that `--only` takes."""

from collections.abc import Callable

from loadtest.benchmark.bench import Bench
from loadtest.benchmark.sections import (
    bert,
    documents,
    empty,
    expert,
    footprint,
    interfaces,
    loop,
    offline,
    peers,
    release,
    workers,
)

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "peers": peers.measure,
    "release": release.measure,
    "empty": empty.measure,
    "workers": workers.measure,
    "interfaces": interfaces.measure,
    "loop": loop.measure,
    "expert": expert.measure,
    "bert": bert.measure,
    "footprint": footprint.measure,
    "documents": documents.measure,
    "offline": offline.measure,
}
