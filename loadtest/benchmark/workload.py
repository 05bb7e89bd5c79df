"""The texts that every server gets, and how it gets them."""

import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from glyphgate.engine.cgroup import cpu_count
from glyphgate.files import Example


@dataclass(frozen=True)
class Load:
    callers: int
    sample: int
    """The texts of a turn. Far more than are in flight, since glyphgate joins identical calls."""
    texts_per_call: int = 1
    connections: int = 1

    def __str__(self) -> str:
        callers = "one caller" if self.callers == 1 else f"{self.callers} callers"
        if self.texts_per_call == 1:
            return f"unary calls, {callers}"
        return f"calls of {self.texts_per_call} texts, {callers}"


ALONE = Load(callers=1, sample=200)
UNARY = Load(callers=32, sample=600)
CROWD = Load(callers=256, sample=3000)
BATCHES = Load(callers=4, sample=3000, texts_per_call=250)


@dataclass(frozen=True)
class Workload:
    bundle: Path
    examples: list[Example]
    turns: int
    seconds: float
    """A turn repeats its texts until it has lasted this long."""

    @cached_property
    def cores(self) -> int:
        return cpu_count()

    def sample(self, count: int, turn: int = 0) -> list[Example]:
        """At most `count`, taken evenly by length, so that on average they cost as all do.

        Each turn has other texts, as far as the corpus goes.
        """
        ordered = sorted(self.examples, key=lambda example: len(example.text))
        count = min(count, len(ordered))
        offset = (turn % self.turns + 0.5) / self.turns
        chosen = [ordered[int((rank + offset) * len(ordered) / count)] for rank in range(count)]
        random.Random(turn).shuffle(chosen)
        return chosen
