"""Readings and rules made by hand, so that each test sets what the model said."""

from types import SimpleNamespace

import numpy as np

from glyphgate.bundle.task import Task
from glyphgate.gate.gate import STEPS, Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.lexicon.lexicon_file import Entry
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.prediction import Window
from glyphgate.text.normalize import Normalization, TextBatch, code_points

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


def readings(texts, probabilities=UNSURE, attention=0.5, unknown="", focus=None, windows=1):
    """`probabilities` are one text's, for all, or a row for each."""
    batch, size = TextBatch(texts, Normalization.KEEP_FORMS), len(texts)
    probabilities = np.broadcast_to(
        np.array(probabilities, float), (size, np.shape(probabilities)[-1])
    )
    starts, ends = batch.points.starts[:-1], batch.points.starts[1:]
    parts = {row: [Window(0, len(text), "positive")] * windows for row, text in enumerate(texts)}
    return Readings(
        texts=batch,
        unknown=np.isin(batch.points.values, code_points(unknown)),
        probabilities=probabilities,
        labels=probabilities.argmax(axis=1),
        attention=np.full(size, float(attention)),
        disagreement=np.zeros(size),
        focus_starts=starts + focus[0] if focus else starts,
        focus_ends=starts + focus[1] if focus else ends,
        windows=parts if focus or windows > 1 else {},
        errors={},
    )


def reading(text, *said, **more):
    return readings([text], *said, **more)


def answers(judge, found):
    return Answers(ModelIdentity("model", "1", "", judge.task), found, judge.decide(found))


def scores(lexicon, text):
    return lexicon.find(TextBatch([text], Normalization.KEEP_FORMS).points).scores[0].tolist()


class OneAtATime:
    """A gate that gives a single text's decision as plain values."""

    def __init__(self, judge):
        self.whole, self.threshold = judge, judge.threshold

    def decide(self, found):
        decided = answers(self.whole, found)
        view, decisions = decided.predictions()[0], decided.decisions
        fields = {name: getattr(view, name) for name in view.__slots__ if name != "receipt"}
        return SimpleNamespace(
            step=STEPS[decisions.steps[0]], doubtful=decisions.doubtful[0], **fields
        )

    def matches(self, found):
        return self.whole.matches(found, 0)


def rule(id="rule", label="negative", **fields):
    return Rule(id=id, label=label, **fields)


def gate(*rules, phrases=(), mode="calibrated", **parameters):
    lexicon = Lexicon([Entry(*phrase) for phrase in phrases], TASK)
    return OneAtATime(Gate(TASK, GateParameters(**parameters), lexicon, RuleSet(rules), mode, 0.3))
