"""The bytes that are put together from columns are the message that protobuf would write."""

import json
from dataclasses import asdict, replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import glyphgate.prediction
import glyphgate_client
from glyphgate.bundle.task import Task
from glyphgate.gate.parameters import Blend
from glyphgate.pipeline.arrow import answer_schema, arrow_answers
from glyphgate.pipeline.columns import COLUMNS
from glyphgate.pipeline.fields import FIELDS, predictions
from glyphgate.report.answers import answer_fields, answer_values
from glyphgate.server.grpc import wire
from glyphgate.server.json_answers import json_answers
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.gate.readings import answers, gate, readings, rule

TEXTS = st.tuples(
    st.text("菜凉了退货虫子a😀\u200b", min_size=1), st.sampled_from([1, 1, 200, 17_000])
)
ROWS = st.lists(st.tuples(TEXTS, st.sampled_from([0, 0.02, 0.45, 0.55, 1])), min_size=1)


@given(ROWS, st.sampled_from([1, 3]), st.sampled_from([["", "是"], ["no" * 100, "yes"]]))
def test_each_answer_reads_back_as_its_prediction(rows, windows, labels):
    rules = rule("refund", any="退货"), rule("pest", any="虫子", always=True)
    judge = gate(*rules, phrases=[("凉了", 0, 200), ("了", 1, 30), ("😀", 1, 0)]).whole
    texts = ["好" * padding + text for (text, padding), _ in rows]
    found = answers(judge, readings(texts, [(1 - p, p) for _, p in rows], windows=windows))
    found.model = replace(found.model, task=Task(labels), rules_version="abc")
    for content, prediction in zip(wire.predictions(found), predictions(found), strict=True):
        names = {name: getattr(prediction, name).value for name in ("source", "review_reason")}
        expected = pb.Prediction(**asdict(prediction) | names)
        assert pb.ClassifyResponse.FromString(wire.field(1, content)).prediction == expected
    check_other_outputs(found)


def check_other_outputs(found):
    """JSON, Arrow and a table's cells say what `Prediction` does."""
    schema = answer_schema(COLUMNS)
    tables = arrow_answers(found, schema).to_pylist(maps_as_pydicts="strict")
    for one, as_json, row in zip(predictions(found), json_answers(found), tables, strict=True):
        assert json.loads(json.dumps(as_json)) == answer_fields(one)
        cells = dict(zip(COLUMNS, answer_values(one, COLUMNS), strict=True))
        # Arrow keeps a label that is an empty name, which no model has.
        assert answer_like(row) == answer_like(cells)


def answer_like(value):
    if isinstance(value, dict):
        return {key: answer_like(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(answer_like, value))
    return np.float32(value) if isinstance(value, float) else value or None


def test_the_fields_of_an_answer_are_those_of_the_protocol():
    assert tuple(field.name for field in pb.Prediction.DESCRIPTOR.fields) == FIELDS
    assert glyphgate.prediction.Prediction is glyphgate_client.Prediction


def test_top_scores_cuts_the_ranking_too_and_a_bias_alone_may_change_the_label():
    judge = gate(blend=Blend(biases=(1, 0))).whole
    [content] = wire.predictions(answers(judge, readings(["好"])), top_scores=1)
    found = pb.Prediction.FromString(content)
    assert (list(found.scores), found.label, found.evidence) == (["positive"], "negative", [])
    assert found.ranking == [pb.LabelProbability(label="negative", probability=found.confidence)]
