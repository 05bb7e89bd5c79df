import random

import numpy as np
import pytest

from glyphgate.backends.backend import Output
from glyphgate.engine.runner import Outcome
from glyphgate.errors import Expired
from glyphgate.server.grpc.wire import predictions

LONG = "房间很干净，服务也很好。" * 100
TEXTS = ["很好吃", "@小王 很好吃", "[泪]", " ", LONG, f"@小王 {LONG}", f"{LONG}#旅行#"]


@pytest.mark.parametrize("aggregation", ["mean", "any:negative"])
@pytest.mark.parametrize("share", [0.1, 0.6, 1])
def test_whichever_windows_fail_only_their_own_texts_do(classifier, aggregation, share):
    chance, reader = random.Random(0), classifier.reader
    for _ in range(10):
        texts = chance.choices(TEXTS, k=chance.randint(1, 4))
        passages = reader.preprocess(texts, reader.any_label(aggregation))
        ran = np.array([chance.random() >= share for _ in range(len(passages.windows))], bool)
        output = Output(np.outer(ran, [0.9, 0.1]).astype("f4"), ran.astype("f4"), ran.astype(int))
        errors = dict.fromkeys(np.flatnonzero(~ran).tolist(), Expired("too late"))
        readings = reader.postprocess(passages, Outcome(output if ran.any() else None, errors))
        own = np.split(ran, passages.offsets[1:-1])
        assert readings.errors.keys() == {
            row for row, windows in enumerate(own) if not (len(windows) and windows.all())
        }
        assert len(predictions(classifier.judge(readings))) == len(texts)
