"""What training logs at intervals, and the warnings that those numbers raise."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from glyphgate_export.training.learner import Update

LOG_EVERY_STEPS = 100
DEAD_GRADIENT = 0.001
# Fewer readings than this do not show that a gradient *stays* small.
FEWEST_READINGS = 5
COLLAPSED_ENTROPY = 0.02


@dataclass
class RecentUpdates:
    """The updates since the last entry in the log."""

    updates: list[Update] = field(default_factory=list)

    def scalars(self, entropies: list[list[float]]) -> dict[str, float]:
        """The log's entry, by TensorBoard's tags."""
        entry = {
            "train/loss": fmean(update.loss for update in self.updates),
            "train/learning_rate": self.updates[-1].rate,
        }
        for layer, norms in self._gradients().items():
            entry[f"gradient_norm/{layer}"] = fmean(norms)
        for block, heads in enumerate(entropies, start=1):
            for head, entropy in enumerate(heads, start=1):
                entry[f"entropy_block{block}/head{head}"] = entropy
        return entry

    def dead_layers(self) -> list[str]:
        return [
            layer
            for layer, norms in self._gradients().items()
            if len(norms) >= FEWEST_READINGS and max(norms) < DEAD_GRADIENT
        ]

    def symptoms(self, entropies: list[list[float]]) -> Iterator[str]:
        for layer in self.dead_layers():
            yield (
                f"{layer} is not learning: its gradient norm stays under {DEAD_GRADIENT}; "
                "try another --learning-rate"
            )
        for block, heads in enumerate(entropies, start=1):
            if fmean(heads) < COLLAPSED_ENTROPY:
                yield (
                    f"attention has collapsed in block{block}: each head reads a single token; "
                    "try a lower --learning-rate or a higher --attention-temperature"
                )

    def _gradients(self) -> dict[str, list[float]]:
        by_layer = defaultdict(list)
        for update in self.updates:
            for layer, norm in update.gradients.items():
                by_layer[layer].append(norm)
        return by_layer
