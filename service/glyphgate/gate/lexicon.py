"""Weighted phrases: a second opinion that errs in other places than the model."""

import math
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

from ahocorasick_rs import AhoCorasick, Implementation

from glyphgate.gate.lexicon_file import Entry, read_entries

POINTS = 100
"""The weight that moves a label's log-odds by one, in a text that holds no other phrase."""
_BITS = 64


class Lexicon:
    def __init__(self, entries: Iterable[Entry], label_count: int) -> None:
        # A phrase's weights lie side by side in one integer, so one `sum` adds up every label's:
        # quicker than NumPy on a short text, and exact in any order.
        self._weights: dict[str, int] = {}
        for phrase, label, weight in entries:
            self._weights[phrase] = self._weights.get(phrase, 0) + (weight << _BITS * label)
        # The highest place repeats the largest weight, so the integers sort by it.
        self._layout = struct.Struct(f"<{label_count}Q8x")
        for phrase, packed in self._weights.items():
            self._weights[phrase] += max(self._unpack(packed)) << _BITS * label_count
        self._automaton = AhoCorasick(
            self._weights, store_patterns=True, implementation=Implementation.ContiguousNFA
        )

    @classmethod
    def load(cls, path: Path, labels: Sequence[str]) -> "Lexicon":
        return cls(read_entries(path, labels), len(labels))

    def __len__(self) -> int:
        return len(self._weights)

    def find(self, text: str) -> set[str]:
        """The phrases in a normalized text. One that is repeated counts once."""
        return set(self._automaton.find_matches_as_strings(text, overlapping=True))

    def scores(self, phrases: set[str]) -> list[float]:
        """For each label, its log-probability but for a constant."""
        unit = _unit(phrases)
        totals = self._unpack(sum(map(self._weights.__getitem__, phrases)))
        return [total * unit for total in totals]

    def weightiest(self, phrases: set[str], count: int) -> list[tuple[str, int, float]]:
        """Phrases, each with the label that it favours most and what it adds to that score."""
        unit = _unit(phrases)
        ranked = sorted(zip(map(self._weights.__getitem__, phrases), phrases, strict=True))
        rows = [(phrase, self._unpack(packed)) for packed, phrase in ranked[: -count - 1 : -1]]
        return [(phrase, row.index(max(row)), max(row) * unit) for phrase, row in rows]

    def _unpack(self, packed: int) -> tuple[int, ...]:
        return self._layout.unpack(packed.to_bytes(self._layout.size, "little"))


def _unit(phrases: set[str]) -> float:
    """Phrases overlap and repeat each other's news, so many count for less than their sum."""
    return 1 / (POINTS * math.sqrt(len(phrases) or 1))
