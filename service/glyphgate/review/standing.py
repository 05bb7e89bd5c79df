"""What a version's audits say of its promise, and what its gate must do about it. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.parameters import CLOSED
from glyphgate.report.statistics import Share, share
from glyphgate.review.sequential import find_breach, supported_threshold

Version = tuple[str, str]
"""A model's name, and its bundle's version."""
Promises = Mapping[str | None, float]
"""The bounds on the error: under None for all accepted answers, and for labels with their own."""


class Audits(NamedTuple):
    """A uniform sample of a version's audits, as columns in the order drawn."""

    labels: NDArray[np.object_]
    scores: NDArray[np.float64]
    checked: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    """False until a verdict says otherwise."""


class LiveError(NamedTuple):
    error: Share
    checked: int
    """How many of its audits have a verdict."""


class Tightening(NamedTuple):
    threshold: float
    cause: str


@dataclass(frozen=True)
class Standings:
    """What the ledger last said. Front ends get it as an update."""

    errors: Mapping[Version, LiveError] = field(default_factory=dict)
    tightenings: Mapping[Version, Tightening] = field(default_factory=dict)
    """Also for versions that are not loaded, so that a rollback starts with its tightening."""
    enforced: bool = True
    ledger: Literal["none", "up", "down"] = "none"

    def raised_threshold(self, version: Version) -> float:
        found = self.tightenings.get(version)
        return found.threshold if found and self.enforced else 0.0

    def breach(self, version: Version) -> str:
        """Why the promise no longer stands, and what the gate did. Empty while it stands."""
        if not (found := self.tightenings.get(version)):
            return ""
        if not self.enforced:
            action = "is unchanged, because of --no-tighten"
        elif found.threshold == CLOSED:
            action = "now accepts nothing, because the audits support no threshold"
        else:
            action = f"has raised its threshold to {found.threshold:.4f}, which the audits support"
        return (
            f"Audits contradict the promise: {found.cause}. The gate {action}. Fit it again on "
            "reviewed rows with `glyphgate export`."
        )


def live_error(samples: Sequence[Audits]) -> LiveError | None:
    """From the sample with the most verdicts, since unchecked audits make an error look small."""
    best = max(samples, key=lambda one: (one.checked.sum(), len(one.wrong)))
    error = share(best.wrong)
    return LiveError(error, int(best.checked.sum())) if error else None


def tighten(samples: Sequence[Audits], promises: Promises, threshold: float) -> Tightening | None:
    """A higher threshold, if the answers at or over `threshold` break a promise."""
    for audits in samples:
        for label, promised in promises.items():
            rows = np.flatnonzero(
                (audits.scores >= threshold) & (label is None or audits.labels == label)
            )
            if not (breach := find_breach(audits.wrong[rows], promised)):
                continue
            rows = rows[breach.start :]
            which = "" if label is None else f' with the label "{label}"'
            cause = (
                f"{audits.wrong[rows].sum():,} of the last {len(rows):,} audited answers{which} "
                f"were wrong, where it allows {promised * 100:g}%"
            )
            # An unchecked audit is no evidence that a threshold is safe, so only verdicts count.
            rows = rows[audits.checked[rows]]
            raised = supported_threshold(audits.scores[rows], audits.wrong[rows], promised)
            return tighten(samples, promises, raised) or Tightening(raised, cause)
    return None
