"""Encoded examples, and batches of like length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.files import Example
from glyphgate.text.normalize import TextBatch
from glyphgate.text.tokenizer import SpecialTokens, TokenIds, Tokenizer
from glyphgate.text.vocabulary import SPECIALS

_TOKENIZED_AT_ONCE = 1024


@dataclass(frozen=True)
class Batch:
    ids: torch.Tensor
    lengths: torch.Tensor
    labels: torch.Tensor
    """The task's choices."""
    soft: torch.Tensor | None = None
    """In a run with a teacher, its probabilities. Rows with a true label hold zeros."""

    @classmethod
    def of(
        cls,
        windows: list[TokenIds],
        labels: Choices,
        specials: SpecialTokens = SPECIALS,
        soft: Scores | None = None,
    ) -> "Batch":
        ids, lengths = specials.pad_batch(windows)
        return cls(
            torch.from_numpy(ids),
            torch.from_numpy(lengths),
            torch.from_numpy(labels),
            None if soft is None else torch.from_numpy(soft),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def part(self, start: int, count: int) -> "Batch":
        """Some of the rows, without the padding that only the others need."""
        rows = slice(start, start + count)
        lengths = self.lengths[rows]
        soft = None if self.soft is None else self.soft[rows]
        return Batch(self.ids[rows, : int(lengths.max())], lengths, self.labels[rows], soft)

    def to(self, device: torch.device) -> "Batch":
        soft = None if self.soft is None else self.soft.to(device)
        return Batch(self.ids.to(device), self.lengths.to(device), self.labels.to(device), soft)


class Dataset:
    def __init__(
        self,
        examples: Sequence[Example],
        tokenizer: Tokenizer,
        task: Task,
        max_length: int,
        soft: Scores | None = None,
    ) -> None:
        self.task, self._soft = task, soft
        self.texts: list[TokenIds] = []
        for start in range(0, len(examples), _TOKENIZED_AT_ONCE):
            texts = [row.text for row in examples[start : start + _TOKENIZED_AT_ONCE]]
            ids = tokenizer.tokenize(TextBatch(texts, tokenizer.normalization)).ids
            self.texts += [ids[row] for row in range(len(ids))]
        self.labels = task.truth([row.labels for row in examples], lambda row: "the data")
        self._specials, self.room = tokenizer.specials, tokenizer.specials.room(max_length)
        self.lengths = np.minimum([len(text) for text in self.texts], self.room)

    def __len__(self) -> int:
        return len(self.texts)

    def batch_count(self, batch_size: int) -> int:
        return -(-len(self) // batch_size)

    def shuffled(self, batch_size: int, random: np.random.Generator) -> list[NDArray[np.intp]]:
        """One epoch's row numbers, batch by batch. Jitter varies who shares a batch."""
        order = np.argsort(self.lengths * random.uniform(0.97, 1.03, len(self)))
        batches = np.array_split(order, self.batch_count(batch_size))
        return [batches[position] for position in random.permutation(len(batches))]

    def random_window(self, row: int, random: np.random.Generator) -> TokenIds:
        text = self.texts[row]
        start = random.integers(max(len(text) - self.room, 0) + 1)
        return text[start : start + self.room]

    def batch(self, rows: NDArray[np.intp], windows: list[TokenIds] | None = None) -> Batch:
        """By default, of the rows' first windows."""
        windows = windows or [self.texts[row][: self.room] for row in rows]
        soft = None if self._soft is None else self._soft[rows]
        return Batch.of(windows, self.labels[rows], self._specials, soft)

    def by_length(self, batch_size: int = 32) -> Iterator[Batch]:
        """Every row's first window, for evaluation."""
        order = np.argsort(self.lengths, kind="stable")
        for start in range(0, len(self), batch_size):
            yield self.batch(order[start : start + batch_size])

    def sample(self, count: int) -> Batch:
        """The same few rows on every call, spread over the data."""
        return self.batch(np.arange(len(self))[:: -(-len(self) // count)])
