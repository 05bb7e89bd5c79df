import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glyphgate.engine.backend import WindowResult
from glyphgate.manifest import Windows
from glyphgate.reader import Reader
from glyphgate.text.normalize import normalize
from glyphgate.text.vocabulary import Vocabulary
from tests.gate.readings import LABELS


def read(text, length, overlap, negatives=None, aggregation="mean"):
    """`negatives` gives each window's probability of the first label."""
    reader = Reader(Vocabulary(), LABELS, Windows(length=length, overlap=overlap))
    passage = reader.prepare(text)
    negatives = negatives or [0.1] * len(passage.spans)
    results = [WindowResult([share, 1 - share], 0.5, 1, None) for share in negatives]
    return passage, reader.merge(passage, results, reader.sought(aggregation))


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.text("好差😀𠮷Ａ。 \u200b\n\ufe0f", max_size=60).filter(
        lambda text: normalize(text).strip()
    ),
    st.integers(4, 12),
    st.integers(0, 2),
)
def test_every_character_is_in_a_window_and_offsets_are_those_of_the_text_as_sent(
    text, length, overlap
):
    passage, reading = read(text, length, overlap)
    covered = {at for window in reading.windows for at in range(window.start, window.end)}
    assert covered == set(range(len(text)))
    for window, (start, end) in zip(reading.windows, passage.spans, strict=True):
        assert normalize(text[window.start : window.end]) == normalize(text)[start:end]
        assert end - start < length


@pytest.mark.parametrize(("characters", "count"), [(510, 1), (511, 1), (512, 2), (514, 2)])
def test_the_last_window_ends_at_the_texts_end(characters, count):
    _, reading = read("好" * characters, 512, 128)
    assert (len(reading.windows), reading.windows[-1].end) == (count, characters)


def test_the_mean_weighs_each_window_by_the_text_that_it_adds():
    _, reading = read("好" * 12, 11, 2, [0.1, 0.7])
    assert reading.probabilities[0] == pytest.approx((10 * 0.1 + 2 * 0.7) / 12)
    assert [window.label for window in reading.windows] == ["positive", "negative"]
    assert reading.disagreement == pytest.approx(2 / 12)


def test_under_any_one_window_suffices_and_becomes_the_focus():
    _, reading = read("好" * 12, 11, 2, [0.1, 0.7], "any:negative")
    assert (reading.label, reading.probabilities[0], reading.focus) == (0, 0.7, (2, 12))
