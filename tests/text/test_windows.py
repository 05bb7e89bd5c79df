from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.engine.backend import WindowResult
from glyphgate.manifest import Windows
from glyphgate.reader import Reader
from glyphgate.text.normalize import normalize
from glyphgate.text.vocabulary import Vocabulary
from glyphgate.text.windows import added_lengths, cut_windows

READER = Reader(Vocabulary(), ["no", "yes"], Windows(length=9, overlap=2))


def read(text, yes_by_window, aggregation=""):
    passage = READER.prepare(text)
    results = [WindowResult([1 - yes, yes], 0.5, 1) for yes in yes_by_window(len(passage.spans))]
    return READER.merge(passage, results, READER.sought(aggregation))


@pytest.mark.parametrize(
    ("length", "spans"),
    [
        (510, [(0, 510)]),
        (511, [(0, 511)]),
        (512, [(0, 511), (1, 512)]),
        (514, [(0, 511), (3, 514)]),
        (894, [(0, 511), (383, 894)]),
        (895, [(0, 511), (383, 894), (384, 895)]),
    ],
)
def test_windows_at_the_edge_of_the_length(length, spans):
    assert cut_windows(length, 511, 128) == spans


@given(st.integers(1, 100_000))
def test_every_character_is_in_a_window_and_counted_once(length):
    spans = cut_windows(length, 511, 128)
    assert (spans[0][0], spans[-1][1]) == (0, length)
    assert all(end - start == min(length, 511) for start, end in spans)
    assert all(before[1] - after[0] >= 128 for before, after in pairwise(spans))
    assert sum(added_lengths(spans)) == length and min(added_lengths(spans)) > 0


@given(st.text("好Ａ𠮷😀\u200b\n\ufe0f", max_size=60).filter(normalize))
def test_window_offsets_are_right_around_emoji_and_dropped_characters(text):
    windows = read(text, lambda count: [0.9] * count).windows
    assert (windows[0].start, windows[-1].end) == (0, len(text))
    assert all(after.start <= before.end for before, after in pairwise(windows))
    for window, (start, end) in zip(windows, READER.prepare(text).spans, strict=True):
        assert normalize(text[window.start : window.end]) == normalize(text)[start:end]


def test_the_mean_weighs_each_window_by_the_text_that_it_adds():
    reading = read("好" * 10, lambda _: [0.1, 0.9])
    assert reading.probabilities[1] == pytest.approx(0.8 * 0.1 + 0.2 * 0.9)
    assert (reading.label, reading.disagreement) == (0, pytest.approx(0.2))


def test_one_window_suffices_for_any():
    reading = read("好" * 20, lambda _: [0.1, 0.1, 0.7], "any:yes")
    assert (reading.label, reading.probabilities[1], reading.focus) == (1, 0.7, (12, 20))
    assert read("好" * 20, lambda _: [0.1, 0.1, 0.4], "any:yes").label == 0


@given(st.integers(1, 3000), st.data())
def test_under_any_an_excerpt_suffices_and_marks_a_window_that_holds_it(length, data):
    reader = Reader(Vocabulary(), ["no", "yes"], Windows(length=512, overlap=128))
    assert not reader.prepare("好" * length).excerpts
    passage = reader.prepare("好" * length, sought=1)
    assert bool(passage.excerpts) == (length > 128)
    results = [WindowResult([0.9, 0.1], 0.5, 1)] * len(passage.parts)
    clean = reader.merge(passage, results, 1)
    assert (clean.label, clean.focus, len(clean.windows)) == (0, (0, length), len(passage.spans))

    part = data.draw(st.integers(0, len(results) - 1))
    results[part] = WindowResult([0.3, 0.7], 0.5, 1)
    reading = reader.merge(passage, results, 1)
    assert (reading.label, reading.focus) == (1, passage.parts[part])
    [window] = [window for window in reading.windows if window.label == "yes"]
    assert window.start <= reading.focus[0] < reading.focus[1] <= window.end
