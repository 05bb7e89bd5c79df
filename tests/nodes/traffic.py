"""Callers that check every answer while a test disturbs the cluster."""

import itertools
import time
from contextlib import contextmanager

import pytest

from tests.support.serving import eventually, steady_load


def check(answer, expected):
    """`expected` is the answer outside the emulator, whose processor rounds in another way."""
    assert (answer.label, answer.needs_review) == (expected["label"], expected["needs_review"])
    assert answer.scores == pytest.approx(expected["scores"], abs=0.01)


class Traffic:
    def __init__(self, answered):
        self._answered = answered

    def go_on(self, calls=50):
        """Waits for more answers, and gives the Pods' versions of the model that gave them."""
        before = len(self._answered)
        eventually(lambda: len(self._answered) >= before + calls, 300)
        return {version for _, version in self._answered[before:]}

    def longest_silence(self):
        times = sorted(moment for moment, _ in self._answered)
        return max(later - earlier for earlier, later in itertools.pairwise(times))


@contextmanager
def checked_traffic(name, client, expected):
    """A failed call or a wrong answer fails the block. `expected` is by text and model version."""
    texts, turns = list(expected), itertools.count()

    def call():
        time.sleep(0.4)
        answer = client.classify(text := texts[next(turns) % len(texts)])
        check(answer, expected[text][answer.model_version])
        return time.monotonic(), answer.model_version

    with client, steady_load(call, callers=2) as answered:
        yield (traffic := Traffic(answered))
        traffic.go_on()
    silence = traffic.longest_silence()
    print(f"{name}: {len(answered)} right answers, at most {silence:.1f} s apart")
