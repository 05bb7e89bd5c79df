import asyncio
import random

import numpy as np
import pytest

from glyphgate.backends.backend import Output
from glyphgate.batching.group import Options
from glyphgate.engine.runner import Outcome
from glyphgate.errors import Expired, InferenceFailed
from glyphgate.gate.scorers import MODEL_RUNG
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.server.grpc.wire import predictions

LONG = "房间很干净，服务也很好。" * 100
TEXTS = ["很好吃", "@小王 很好吃", "[泪]", " ", LONG, f"@小王 {LONG}", f"{LONG}#旅行#"]


@pytest.mark.parametrize("aggregation", ["mean", "any:negative"])
@pytest.mark.parametrize("share", [0.1, 0.6, 1])
def test_whichever_windows_fail_only_their_own_texts_do(classifier, aggregation, share):
    chance, reader = random.Random(0), classifier.reader
    for _ in range(10):
        texts = chance.choices(TEXTS, k=chance.randint(1, 4))
        views = classifier.views(texts, reader.any_label(aggregation))
        passages = reader.preprocess(views.texts, views.errors, views.any_label)
        ran = np.array([chance.random() >= share for _ in range(len(passages.windows))], bool)
        output = Output(np.outer(ran, [0.9, 0.1]).astype("f4"), ran.astype("f4"), ran.astype(int))
        errors = dict.fromkeys(np.flatnonzero(~ran).tolist(), Expired("too late"))
        opinion = reader.postprocess(passages, Outcome(output if ran.any() else None, errors))
        readings = views.with_model(opinion, classifier.bundle.lexicon)
        own = zip(views.owners, np.split(ran, passages.offsets[1:-1]), strict=True)
        failed = {text for text, windows in own if not (len(windows) and windows.all())}
        answers = classifier.judge(readings, MODEL_RUNG, MODEL_RUNG)
        assert {views.owners[row] for row in readings.errors} == failed
        assert set(views.owners[answers.decisions.leaving]) == set(range(len(texts))) - failed
        assert len(predictions(answers)) == len(views)


async def test_one_calls_deadline_is_not_the_error_of_another_in_its_group(classifier, monkeypatch):
    late, failed = Expired("too late"), InferenceFailed("the device failed")

    def submit(runner, request, finish):
        finish(Outcome(None, {0: late, 1: failed}))

    monkeypatch.setattr(type(classifier.runner), "submit", submit)
    pipeline = Pipeline(classifier)
    calls = [pipeline.classify([text], predictions, Options()) for text in ("今天", "明天")]
    first, second = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(first, Expired) and second == [failed]
