"""The finished gate's figures on the dev rows, which live traffic is compared with."""

from collections import Counter

from glyphgate.bundle.task import Choices, Task
from glyphgate.gate.decisions import Verdicts
from glyphgate.gate.parameters import RELIABILITIES, RUNGS, Expected
from glyphgate.gate.scorers import EXPERT_RUNG


def expected_of(task: Task, verdicts: Verdicts, truth: Choices) -> Expected:
    counts = Counter(task.top(verdicts.labels, verdicts.order).tolist())
    names = dict(enumerate(task.labels)) | ({-1: ""} if task.multi_label else {})
    return Expected(
        doubtful=float(verdicts.doubtful.mean()),
        accuracy=round(float(task.right(verdicts.labels, truth).mean()), 5),
        labels={name: round(counts[at] / len(truth), 5) for at, name in names.items()},
        reliabilities=tuple(
            round(float((verdicts.reliability <= bound).mean()), 5) for bound in RELIABILITIES
        ),
        settled={
            name: float((verdicts.accepted & (verdicts.rungs == rung)).mean())
            for rung, name in enumerate(RUNGS)
        },
        escalated=float((verdicts.rungs == EXPERT_RUNG).mean()),
    )
