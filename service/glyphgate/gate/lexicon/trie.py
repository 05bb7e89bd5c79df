"""Finds many short phrases in a whole batch, with a few array operations for each character of
the longest. An automaton would hand back an object for each of a text's hundred matches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.ragged import Indexes, Ragged

_POINT_BITS = 21
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SHARED = -1
_HASHING_PAYS_FROM = 128
"""For fewer keys, one bisection is quicker than the calls that the table takes."""


class _Edges:
    """From a node and the next character to a node, or to 0.

    A sparse hash table has no probing: the few keys that share a slot are found by bisection.
    """

    def __init__(self, edges: dict[int, int]) -> None:
        self._keys = np.array([-1, *sorted(edges)], np.int64)
        self._nodes = np.array([0, *map(edges.__getitem__, self._keys[1:].tolist())], np.int64)
        bits = (8 * len(self._keys)).bit_length()
        self._shift = np.uint64(64 - bits)
        slots = self._slots_of(self._keys[1:])
        self._slots = np.zeros(1 << bits, np.int32)
        self._slots[slots] = np.arange(1, len(self._keys))
        taken, counts = np.unique(slots, return_counts=True)
        self._slots[taken[counts > 1]] = _SHARED

    def follow(self, keys: NDArray[np.int64]) -> tuple[Indexes, NDArray[np.int64]]:
        """Which of the keys are edges, and the nodes that those lead to."""
        entries: NDArray[np.signedinteger[Any]]
        if len(keys) < _HASHING_PAYS_FROM:
            entries = self._keys.searchsorted(keys)
        else:
            entries = self._slots.take(self._slots_of(keys))
            shared = (entries == _SHARED).nonzero()[0]
            entries[shared] = self._keys.searchsorted(keys.take(shared))
        found = (self._keys.take(entries, mode="clip") == keys).nonzero()[0]
        return found, self._nodes.take(entries.take(found))

    def _slots_of(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        return (keys.view(np.uint64) * GOLDEN >> self._shift).view(np.int64)


class Trie:
    def __init__(self, phrases: Sequence[str]) -> None:
        """Phrase `i` is node `i + 1`. Nodes past the phrases are mere prefixes."""
        nodes = {phrase: node for node, phrase in enumerate(phrases, 1)}
        for phrase in phrases:
            for end in range(1, len(phrase)):
                nodes.setdefault(phrase[:end], len(nodes) + 1)
        roots = {ord(prefix): node for prefix, node in nodes.items() if len(prefix) == 1}
        # The spare last entry is where `take` clips every higher code point to.
        self._roots = np.zeros(max(roots, default=0) + 2, np.int64)
        self._roots[list(roots)] = list(roots.values())
        self._edges = _Edges(
            {
                nodes[prefix[:-1]] << _POINT_BITS | ord(prefix[-1]): node
                for prefix, node in nodes.items()
                if len(prefix) > 1
            }
        )
        self._depth = max(map(len, phrases), default=0)
        self.lengths = np.array([0, *map(len, nodes)])
        """Of each node's string."""

    def walk(self, texts: Ragged) -> tuple[Indexes, NDArray[np.int64]]:
        """Each place in `texts.values` where a node's string starts, and that node."""
        # No normalized text holds a 0, so a walk ends with its text.
        following = np.zeros(len(texts.values) + 1, np.int64)
        following[:-2] = texts.values[1:]
        following[texts.starts - 1] = 0
        roots = self._roots.take(texts.values, mode="clip")
        places = [(roots != 0).nonzero()[0]]
        nodes = [roots.take(places[0])]
        while len(places) < self._depth and len(places[-1]):
            points = following[len(places) - 1 :].take(places[-1])
            found, reached = self._edges.follow(nodes[-1] << _POINT_BITS | points)
            places.append(places[-1].take(found))
            nodes.append(reached)
        return np.concatenate(places), np.concatenate(nodes)
