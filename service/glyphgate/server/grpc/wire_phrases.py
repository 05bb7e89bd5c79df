"""The lexicon's evidence as bytes of `Prediction` messages, for a whole batch at once.

A doubtful text shows eight phrases, so even joining each phrase's pieces would cost more than the
rest of its answer. All pieces are laid into one pool, and one gather puts them in order.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.evidence import PhraseEvidence
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Indexes, Ragged, starts_of
from glyphgate_client.v1 import classifier_pb2 as pb

_WORD = 4
_ONE_FIELD_EACH = (
    pb.Prediction(evidence=[pb.Evidence()]),
    pb.Evidence(start=1),
    pb.Evidence(end=1),
    pb.Evidence(text=" "),
)
_TAGS = np.array([[message.SerializeToString()[0]] for message in _ONE_FIELD_EACH], "<u4")
# A phrase's pieces, in order. The first four are a tag and a number each.
_SIZE, _START, _END, _QUOTE_SIZE, _QUOTE, _LABEL, _WEIGHT = range(7)


class _Labels(NamedTuple):
    content: bytes
    starts: Indexes
    sizes: Indexes


def phrase_fields(
    found: PhraseEvidence, texts: TextBatch, labels: tuple[str, ...]
) -> dict[int, bytes]:
    """By row, for the rows that have any."""
    if not found.rows:
        return {}
    count, named, (words, word_sizes) = len(found.starts), _labels(labels), _varints()
    text = "".join([*texts.originals, " "]).encode("utf-8", "surrogatepass")
    characters = (np.frombuffer(text, np.int8) >= -64).nonzero()[0]  # all but continuation bytes
    before = texts.sent_starts.take(found.owners)

    starts, sizes = np.empty((2, _WEIGHT + 1, count), np.intp)
    numbers = np.empty((_QUOTE, count), np.intp)
    starts[_QUOTE] = characters.take(before + found.starts)
    sizes[_QUOTE] = characters.take(before + found.quote_ends) - starts[_QUOTE]
    starts[_LABEL] = named.starts.take(found.labels) + len(text)
    sizes[_LABEL], sizes[_WEIGHT] = named.sizes.take(found.labels), _WORD
    numbers[_START], numbers[_END], numbers[_QUOTE_SIZE] = found.starts, found.ends, sizes[_QUOTE]
    sizes[_START:_QUOTE] = word_sizes.take(numbers[_START:])
    numbers[_SIZE] = np.add.reduce(sizes[_START:])
    sizes[_SIZE] = word_sizes.take(numbers[_SIZE])

    first = len(text) + len(named.content)
    places = np.arange(first, first + (_QUOTE + 1) * count * _WORD, _WORD).reshape(-1, count)
    starts[:_QUOTE], starts[_WEIGHT] = places[:-1], places[-1]
    heads, weights = words.take(numbers) | _TAGS, found.weights.astype("<f4")
    pool = np.frombuffer(text + named.content + heads.tobytes() + weights.tobytes(), np.uint8)
    pieces = Ragged.cut(pool, starts.T.ravel(), sizes.T.ravel())
    content, bounds = pieces.values.tobytes(), pieces.starts[:: len(starts)].tolist()
    return {row: content[bounds[own.start] : bounds[own.stop]] for row, own in found.rows.items()}


@lru_cache(64)
def _labels(labels: tuple[str, ...]) -> _Labels:
    """Each label's field, and the weight's tag."""
    pieces = [pb.Evidence(label=label, weight=1).SerializeToString()[:-_WORD] for label in labels]
    starts = starts_of(map(len, pieces))
    return _Labels(b"".join(pieces), starts[:-1], np.diff(starts))


@cache
def _varints() -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """Each number in the three bytes of a word that follow a tag, and the bytes that it uses."""
    numbers = np.arange(MAX_CHARACTERS + 1, dtype="<u4")
    second, third = (numbers >> 7 > 0).astype("<u4"), (numbers >> 14 > 0).astype("<u4")
    digits = (numbers & 0x7F) << 8 | (numbers >> 7 & 0x7F) << 16 | numbers >> 14 << 24
    return digits | second << 15 | third << 23, (2 + second + third).astype(np.uint8)
