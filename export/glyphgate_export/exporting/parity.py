"""Holds each graph to the answers of its reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glyphgate.backends.backend import Backend
from glyphgate.bundle.task import Task
from glyphgate.errors import ExportError
from glyphgate.text.ragged import Ragged
from glyphgate.text.tokenizer import SpecialTokens, TokenIds
from glyphgate.text.vocabulary import FIRST_CHARACTER
from glyphgate_export.exporting.reference import Answers

# How far a probability or the attention score may be off: on average, and at worst.
TOLERANCES = {"fp32": (1e-4, 1e-3), "fp16": (3e-3, 0.05), "int8": (0.02, 0.5)}
# Rounding moves a logit, and a probability p then moves by p(1 - p) times as much. So a model that
# is seldom sure, as one of many labels is, may be off on average by what this shift would cause.
_INT8_LOGIT_SHIFT = 0.25


@dataclass(frozen=True)
class Parity:
    graph: str
    windows: int
    same_labels: float
    mean_difference: float
    largest_difference: float


def synthetic_batches(vocabulary_size: int, room: int) -> list[list[TokenIds]]:
    """Random tokens at three shapes: the smallest, a ragged one, and the longest."""
    random = np.random.default_rng(0)
    highest = min(vocabulary_size, 1000)  # the commonest characters come first
    return [
        [random.integers(FIRST_CHARACTER, highest, min(size, room), np.int32) for size in sizes]
        for sizes in ([1], [16, 3, 9], [room, room // 2])
    ]


def run_backend(
    backend: Backend, specials: SpecialTokens, batches: Sequence[list[TokenIds]], block: int
) -> Answers:
    outputs = [backend.run(specials.frame(Ragged.of(batch)), block=block) for batch in batches]
    return Answers.joined([Answers(found.probabilities, found.attention) for found in outputs])


def check_parity(
    graph: str, precision: str, found: Answers, expected: Answers, reference: str, task: Task
) -> Parity:
    differences = np.maximum(
        np.abs(found.probabilities - expected.probabilities).max(axis=1),
        np.abs(found.attention - expected.attention),
    )
    mean, largest = float(differences.mean()), float(differences.max())
    usual, worst = TOLERANCES[precision]
    if precision == "int8":
        slopes = (expected.probabilities * (1 - expected.probabilities)).max(axis=1)
        usual = max(usual, round(_INT8_LOGIT_SHIFT * float(slopes.mean()), 3))
    if not (mean <= usual and largest <= worst):
        raise ExportError(
            f"{graph} disagrees with {reference} by {mean:.2g} on average and {largest:.2g} at "
            f"worst, where {usual} and {worst} are allowed; no bundle was written"
        )
    same = float(found.agree(expected, task).mean())
    return Parity(graph, len(differences), same, mean, largest)
