"""The gate on bare opinions, with no bundle and no I/O: for baselines and for what-if figures."""

from collections.abc import Sequence

from glyphgate.bundle.task import Choices, Task
from glyphgate.gate.decisions import Verdicts
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.views import views_of
from glyphgate.text.normalize import LATEST
from glyphgate_export.calibration.escalation import rows_to_consult, weigh_expert
from glyphgate_export.calibration.familiarity import UNFAMILIAR_SHARE
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.opinions import Opinions, unfitted_gate
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.calibration.scoring import Scoring


def fit_on_opinions(
    task: Task,
    texts: Sequence[str],
    truth: Choices,
    opinions: Opinions,
    targets: Targets | None = None,
    lexicon: Lexicon | None = None,
    unfamiliar_share: float = UNFAMILIAR_SHARE,
) -> GateFit:
    """`opinions` must have the model's. An expert's is weighed for `targets`.

    Without a `lexicon`, which says what characters it can read, no text leaves at that rung.
    """
    unfitted, lexicon = unfitted_gate(texts, LATEST), lexicon or Lexicon([], task)
    readings = opinions.onto(views_of(texts, LATEST, lexicon, unfitted.marks), task, unfitted)
    scoring = Scoring(task, [readings], truth, unfitted, lexicon, unfamiliar_share=unfamiliar_share)
    fit, targets = GateFit(scoring), targets or Targets()
    if readings.expert and rows_to_consult(fit, targets).any():
        scoring.add_expert(scoring.ways[0].may_escalate, [readings.expert])
        weigh_expert(fit, targets)
    return fit


def judge_opinions(
    fit: GateFit, gate: GateParameters, texts: Sequence[str], opinions: Opinions
) -> Verdicts:
    """What the gate from `fit.parameters` answers to other texts, or to other opinions."""
    served = fit.scoring.gate(gate)
    readings = opinions.onto(views_of(texts, LATEST, served.lexicon, gate.marks), fit.task, gate)
    return served.climb(readings, served.lowest, served.highest)
