"""Readings and rules made by hand, so that each test sets what the model said."""

from types import SimpleNamespace

import numpy as np

from glyphgate.bundle.task import Task
from glyphgate.gate.decisions import STEPS
from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.lexicon.lexicon_file import Entry
from glyphgate.gate.parameters import Blend, GateParameters, Rung
from glyphgate.gate.reading import Opinion, Passage, focus
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import MODEL_RUNG
from glyphgate.gate.views import views_of
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.fields import predictions
from glyphgate.prediction import Evidence, Window
from glyphgate.text.normalize import Normalization, TextBatch, code_points
from glyphgate_export.calibration.opinions import opinion_of

LABELS = ["negative", "positive"]
TASK = Task(LABELS)
SURE, UNSURE = (0.02, 0.98), (0.45, 0.55)
FOREIGN = [
    "이 호텔은 정말 최고였어요",
    "Очень хороший отель",
    "อาหารอร่อยมาก",
    "😀😀👍",
    "The room was lovely!",
    "このホテルは最高でした",
    "料理最高、接客も良好です",
    "12345",
    "？！。。。",
    "This hotel is really terrible 差",
]


def readings(texts, probabilities=UNSURE, attention=0.5, unknown="", passage=None, windows=1):
    """What a model said, for `read_by`. `probabilities` are one text's, for all, or a row each."""
    shape = len(texts), np.shape(probabilities)[-1]
    return SimpleNamespace(
        texts=list(texts),
        probabilities=np.broadcast_to(np.array(probabilities, float), shape),
        attention=attention,
        unknown=unknown,
        passage=passage,
        windows=windows,
    )


def read_by(judge, said, expert=None):
    """The input for this gate."""
    views, size = (
        views_of(said.texts, Normalization.KEEP_FORMS, judge.lexicon, None),
        len(said.texts),
    )
    windows = {row: [Window(0, 1, "positive")] * said.windows for row in range(size)}
    passages = (
        {0: Passage(Evidence(*said.passage, "", ""), 0, said.passage)} if said.passage else {}
    )
    unknown = np.isin(views.texts.points.values, code_points(said.unknown))
    readable = judge.vetoes.readability.readable(
        views.texts, unknown, *focus(views.texts, passages)
    )
    model = Opinion(
        probabilities=said.probabilities,
        labels=judge.task.choose(said.probabilities),
        readable=readable,
        attention=np.full(size, float(said.attention)),
        disagreement=np.zeros(size),
        windows=windows if said.windows > 1 else {},
        passages=passages,
    )
    views = views.with_model(model, judge.lexicon)
    if expert is not None:
        views.expert = opinion_of(judge.task, np.array(expert), np.ones(size, bool))
    return views


def reading(text, *said, **more):
    return readings([text], *said, **more)


def answers(judge, said, rung=MODEL_RUNG, top=None, expert=None):
    decisions = judge.decide(read_by(judge, said, expert), rung, rung if top is None else top)
    return Answers(ModelIdentity("model", "1", "", judge.task), decisions)


def scores(lexicon, text):
    return lexicon.find(TextBatch([text], Normalization.KEEP_FORMS).points).scores[0].tolist()


class OneAtATime:
    """A gate that gives a single text's decision as plain values."""

    def __init__(self, judge):
        self.whole, self.threshold = judge, judge.threshold

    def decide(self, found):
        decided = answers(self.whole, found)
        view, decisions = predictions(decided)[0], decided.decisions
        fields = {name: getattr(view, name) for name in view.__slots__ if name != "receipt"}
        return SimpleNamespace(
            step=STEPS[decisions.steps[0]], doubtful=decisions.doubtful[0], **fields
        )

    def matches(self, found):
        return self.whole.matches(read_by(self.whole, found), 0)


def rule(id="rule", label="negative", **fields):
    return Rule(id=id, label=label, **fields)


def gate(*rules, phrases=(), mode="calibrated", threshold=0.8, blend=None, rungs=None, **more):
    lexicon = Lexicon([Entry(*phrase) for phrase in phrases], TASK)
    rungs = {"model": Rung(threshold=threshold, blend=blend or Blend()), **(rungs or {})}
    parameters = GateParameters(rungs=rungs, **more)
    return OneAtATime(Gate(TASK, parameters, lexicon, RuleSet(rules), mode, 0.3))
