"""What a fit's audits say of its promise, and what its gate must do about it. No I/O."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

from glyphgate.gate.parameters import CLOSED
from glyphgate.report.statistics import Share, share
from glyphgate.review.samples import Audits, Samples
from glyphgate.review.sequential import find_breach, supported_threshold
from glyphgate.text.ragged import Indexes

Version = tuple[str, str]
"""A model's name, and its bundle's version."""
Promises = Mapping[str | None, float]
"""The bounds on the error: under None for all accepted answers, and for labels with their own."""
SLIPS = 3
"""A verdict on a frequent text is many audits, and may be a slip. The test counts so many such
texts once each, so a breach needs more different texts than this."""
UNREAD = (
    "The server has not been able to read its ledger, so it does not know whether audits "
    "contradict the promise. The gate accepts nothing until the ledger answers."
)


class Audited(Protocol):
    """A bundle, or its branches."""

    @property
    def version(self) -> str: ...

    @property
    def fit_id(self) -> str: ...


class BranchesOf(NamedTuple):
    """The ledger keeps a bundle's branches as a version and a fit of their own, so their audits
    have their own test, and their breach leaves the accepted answers alone."""

    bundle: Audited

    @property
    def version(self) -> str:
        return branch_key(self.bundle.version)

    @property
    def fit_id(self) -> str:
        return branch_key(self.bundle.fit_id)


def branch_key(key: str) -> str:
    return f"{key}/branches"


class LiveError(NamedTuple):
    error: Share
    checked: int
    """How many of its audits have a verdict."""
    wrong_texts: int

    def is_inconclusive(self, promised: float) -> bool:
        """Too few verdicts to show the promise even if none were wrong, or mostly blanks that
        count as right beside verdicts that break it."""
        is_mostly_blank = self.checked < self.error.of / 2
        return self.checked * math.log1p(-min(promised, 0.5)) > math.log(0.05) or (
            is_mostly_blank and self.error.count > promised * self.checked
        )


class Tightening(NamedTuple):
    threshold: float
    cause: str
    since: float
    """The time of the first audit that speaks against the promise."""


class GateState(NamedTuple):
    """What the ledger keeps of one fit's gate."""

    threshold: float = 0.0
    """0 unless it is tightened."""
    cause: str = ""
    since: float | None = None
    until: float = 0.0
    """These two are the times of the first and last audit behind the tightening."""
    mends: int = 0
    """How often verdicts on audits up to `until` had been mended when it was judged."""
    reopened_at: float = 0.0
    reopened_after: int = 0
    """The id of the last audit from before the reopening. The test reads only later ones."""
    revision: int = 0

    def opened(self) -> "GateState":
        return self._replace(threshold=0.0, cause="", since=None, until=0.0, mends=0)


@dataclass(frozen=True)
class Standings:
    """What the ledger last said. Front ends get it as an update."""

    errors: Mapping[str, Mapping[str, LiveError]] = field(default_factory=dict)
    """By fit, and then by rule. The gate's own answers are under the empty name."""
    gates: Mapping[str, GateState] = field(default_factory=dict)
    """Also for bundles that are not loaded, so that a rollback starts with its tightening."""
    new_labels: Mapping[str, Counter[str]] = field(default_factory=dict)
    """By the model's name."""
    enforced: bool = True
    ledger: Literal["none", "up", "down"] = "none"
    unread: bool = False
    """There is a ledger, and it has not answered since the server started."""

    @property
    def holds_back_all(self) -> bool:
        return self.unread and self.enforced

    def gate(self, bundle: Audited) -> GateState:
        states = (self.gates.get(key, GateState()) for key in (bundle.fit_id, bundle.version))
        return max(states, key=lambda state: state.threshold)

    def error(self, bundle: Audited) -> LiveError | None:
        return self.errors.get(bundle.fit_id, {}).get("")

    def raised_threshold(self, bundle: Audited) -> float:
        if self.holds_back_all:
            return CLOSED
        return self.gate(bundle).threshold if self.enforced else 0.0

    def breach(self, bundle: Audited) -> str:
        """Why the promise no longer stands, and what the gate did. Empty while it stands."""
        if not (found := self.gate(bundle)).threshold:
            return ""
        scope = " for branches" * isinstance(bundle, BranchesOf)
        if not self.enforced:
            action = "is unchanged, because of --no-tighten"
        elif found.threshold == CLOSED:
            effect = "gives none" if scope else "accepts nothing"
            action = f"now {effect}, because the audits support no threshold"
        else:
            raised = f"{found.threshold:.4f}"
            action = f"has raised its threshold{scope} to {raised}, which the audits support"
        return (
            f"Audits contradict the promise{scope}: {found.cause}. The gate {action}. Fit it again "
            "on reviewed rows with `glyphgate export`, or once the cause is gone run "
            "`glyphgate reopen`."
        )


def live_errors(samples: Samples) -> dict[str, LiveError]:
    """By rule, as in `Standings.errors`."""
    errors = {}
    for rule in {*samples.queued.rules, *samples.others.rules}:
        best = samples.of_rule(rule).best
        if error := share(best.wrong):
            wrong_texts = len(np.unique(best.texts[best.wrong]))
            errors[rule] = LiveError(error, int(best.checked.sum()), wrong_texts)
    return errors


def tighten(samples: Sequence[Audits], promises: Promises, threshold: float) -> Tightening | None:
    """A higher threshold, if the gate's answers at or over `threshold` break a promise."""
    for audits in samples:
        accepted = (audits.scores >= threshold) & (audits.rules == "")
        for label, promised in promises.items():
            rows = np.flatnonzero(accepted & (label is None or audits.labels == label))
            if not (found := breach_among(audits, rows, promised)):
                continue
            rows = found[0][found[1].start :]
            which = "" if label is None else f' with the label "{label}"'
            cause = (
                f"{audits.wrong[rows].sum():,} of the last {len(rows):,} audited answers{which} "
                f"were wrong, where it allows {promised * 100:g}%"
            )
            since = float(audits.times[rows[0]])
            # An unchecked audit is no evidence that a threshold is safe, so only verdicts count.
            rows = rows[audits.checked[rows]]
            raised = supported_threshold(audits.scores[rows], audits.wrong[rows], promised)
            if higher := tighten(samples, promises, raised):
                return higher._replace(since=min(since, higher.since))
            return Tightening(raised, cause, since)
    return None


def breach_among(audits: Audits, rows: Indexes, promised: float) -> tuple[Indexes, range] | None:
    """The rows that count, and the run of them that contradicts the promise.

    Leaving out wrong audits only lowers the test's statistic, so its bound on false alarms holds.
    """
    for slips in range(SLIPS + 1):
        if not (breach := find_breach(audits.wrong[rows], promised)):
            return None
        run = rows[breach.start : breach.stop]
        run = run[audits.wrong[run]]
        _, firsts, counts = np.unique(audits.texts[run], return_index=True, return_counts=True)
        if slips == SLIPS or counts.max() == 1:
            return rows, breach
        first = run[firsts[counts.argmax()]]
        is_repeat = audits.wrong[rows] & (audits.texts[rows] == audits.texts[first])
        rows = rows[~is_repeat | (rows == first)]
    return None
