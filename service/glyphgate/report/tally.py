"""What `classify` counts, for its last lines."""

from collections import Counter
from dataclasses import dataclass, field

from glyphgate.report.terminal import console
from glyphgate.text.display import visible


@dataclass
class Tally:
    answered: int = 0
    review: int = 0
    """Of those answered."""
    failed: int = 0
    labels: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(own + vars(other)[name] for name, own in vars(self).items()))

    def report(self, wrote: object = None) -> None:
        ordered = sorted(self.labels.items(), key=lambda pair: (-pair[1], pair[0]))
        width = len(f"{max(self.labels.values(), default=0):,}")
        lines = [f"{count:>{width},}  {label}" for label, count in ordered]
        lines.append(
            f"{self.answered:,} answered, {self.review:,} of them for review; "
            f"{self.failed:,} failed" + (f". Wrote {wrote}" if wrote else "")
        )
        console(stderr=True).print("\n".join(map(visible, lines)), soft_wrap=True)
