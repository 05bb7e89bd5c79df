"""The bytes that are put together from columns are the message that protobuf would write."""

from dataclasses import asdict, replace

from hypothesis import given
from hypothesis import strategies as st

from glyphgate.bundle.task import Task
from glyphgate.gate.parameters import Blend
from glyphgate.server.grpc import wire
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
    for content, prediction in zip(wire.predictions(found), found.predictions(), strict=True):
        names = {name: getattr(prediction, name).value for name in ("source", "review_reason")}
        expected = pb.Prediction(**asdict(prediction) | names)
        assert pb.ClassifyResponse.FromString(wire.field(1, content)).prediction == expected


def test_top_scores_cuts_the_ranking_too_and_a_bias_alone_may_change_the_label():
    judge = gate(blend=Blend(biases=(1, 0))).whole
    [content] = wire.predictions(answers(judge, readings(["好"])), top_scores=1)
    found = pb.Prediction.FromString(content)
    assert (list(found.scores), found.label, found.evidence) == (["positive"], "negative", [])
    assert found.ranking == [pb.LabelProbability(label="negative", probability=found.confidence)]
