import pickle
from dataclasses import fields

import numpy as np
import pytest

from glyphgate.backends.backend import Output
from glyphgate.engine.runner import Outcome, Timing
from glyphgate.errors import Overloaded
from glyphgate.server.workers.packing import (
    pack_outcome,
    pack_request,
    unpack_outcome,
    unpack_request,
)
from tests.support.backends import request


def test_every_field_of_a_request_crosses():
    sent = request([3, 600], [7, 8], deadlines=[1.5, 2.5], calls=2, block=4, max_wait=0.5)
    found = unpack_request(pickle.loads(pickle.dumps(pack_request(sent))))
    assert found.windows.as_bytes() == sent.windows.as_bytes()
    for field in fields(sent)[1:]:
        assert getattr(found, field.name) == getattr(sent, field.name) != field.default


@pytest.mark.parametrize("heads", [None, np.ones((2, 6, 5), np.float32)])
def test_an_outcome_crosses_whole(heads):
    scores = np.arange(12, dtype=np.float32).reshape(2, 6)[:, ::2]
    output = Output(scores, np.array([0.5, 1], np.float32), np.array([1, 4]), heads)
    sent = Outcome(output, {1: Overloaded("full", retry_after=2)}, Timing(1, 2, 3))
    found = unpack_outcome(pickle.loads(pickle.dumps(pack_outcome(sent))))
    np.testing.assert_equal(found.output, output)
    assert (found.errors[1].retry_after, found.timing) == (2, sent.timing)
    assert unpack_outcome(pack_outcome(Outcome(None))) == Outcome(None)
