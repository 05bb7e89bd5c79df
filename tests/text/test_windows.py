from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.backends.backend import Output
from glyphgate.bundle.manifest import Windows
from glyphgate.bundle.task import Task
from glyphgate.engine.runner import Outcome
from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import GateParameters, PassageBar
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import MODEL_RUNG
from glyphgate.gate.views import checked_texts, views_of
from glyphgate.pipeline.reader import Reader
from glyphgate.text.normalize import Normalization, normalize
from glyphgate.text.vocabulary import CLS, PUNCTUATION, Vocabulary
from glyphgate.text.windows import added_lengths, cut_edges, cut_passages, cut_windows

TEXTS = st.text("好差Ａ𠮷😀\u200b\n\ufe0f ", max_size=60)


def reader(length=9, overlap=2):
    shape = Windows(length=length, overlap=overlap)
    bars = {"yes": PassageBar(review=0.6, accept=0.9)}
    task = Task(["no", "yes"])
    gate = Gate(task, GateParameters(passages=bars), Lexicon([], task), RuleSet())
    return Reader(Vocabulary(PUNCTUATION + "好差"), shape, gate)


def cut(judge, texts, any_label=None):
    return judge.preprocess(*checked_texts(texts, Normalization.KEEP_FORMS), any_label)


def merged(judge, passages, yes):
    yes = np.resize(yes, len(passages.windows))
    output = Output(np.column_stack([1 - yes, yes]), np.full(len(yes), 0.5), np.ones(len(yes), int))
    return judge.postprocess(passages, Outcome(output if len(yes) else None))


def read(text, yes, aggregation=""):
    judge = reader()
    return merged(judge, cut(judge, [text], judge.any_label(aggregation)), yes)


def focus(opinion):
    return opinion.passages[0].span if opinion.passages else None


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


@given(TEXTS.map(lambda text: text + "好" * 9))
def test_window_offsets_are_right_around_emoji_and_dropped_characters(text):
    windows, plain = read(text, [0.9]).windows[0], normalize(text)
    assert (windows[0].start, windows[-1].end) == (0, len(text))
    assert all(after.start <= before.end for before, after in pairwise(windows))
    for window, (start, end) in zip(windows, cut_windows(len(plain), 8, 2), strict=True):
        assert normalize(text[window.start : window.end]) == plain[start:end]


@given(st.lists(TEXTS, min_size=1, max_size=8))
def test_each_text_of_a_batch_gets_the_windows_that_it_gets_alone(texts):
    judge = reader()
    together = cut(judge, texts)
    for row, text in enumerate(texts):
        alone = cut(judge, [text])
        own = [together.windows[at].tolist() for at in range(*together.offsets[row : row + 2])]
        assert own == [alone.windows[at].tolist() for at in range(len(alone.windows))]
        assert (row in together.errors) == (not own) == (not normalize(text).strip())
        assert all(window[0] == CLS and len(window) <= 9 for window in own)


def test_the_mean_weighs_each_window_by_the_text_that_it_adds():
    found = read("好" * 10, [0.1, 0.9])
    assert found.probabilities[0, 1] == pytest.approx(0.8 * 0.1 + 0.2 * 0.9)
    assert (found.labels[0], found.disagreement[0]) == (0, pytest.approx(0.2))


def test_one_window_suffices_for_any():
    found = read("好" * 20, [0.1, 0.1, 0.7] + [0.1] * 20, "any:yes")
    assert (found.labels[0], found.probabilities[0, 1], focus(found)) == (1, 0.7, (12, 20))
    assert read("好" * 20, [0.1, 0.1, 0.4], "any:yes").labels[0] == 0


@given(st.integers(129, 3000), st.data())
def test_under_any_a_passage_suffices_and_marks_a_window_that_holds_it(length, data):
    judge = reader(512, 128)
    passages = cut(judge, ["好" * length], any_label=1)
    cuts, yes = passages.cuts[0], np.full(len(passages.windows), 0.1)
    clean = merged(judge, passages, yes)
    assert (clean.labels[0], focus(clean), len(clean.windows[0])) == (
        0,
        None,
        len(cuts.windows),
    )

    yes[-1] = 0.7  # too little for a fragment
    assert merged(judge, passages, yes).labels[0] == 0
    yes[-1] = 0.999
    fragment = merged(judge, passages, yes)
    assert (focus(fragment), fragment.passages[0][1]) == ((length - 12, length), 1)

    yes[part := data.draw(st.integers(0, len(yes) - len(cuts.fragments) - 1))] = 0.7
    found = merged(judge, passages, yes)
    assert (found.labels[0], focus(found)) == (1, cuts.parts[part])
    [window] = [window for window in found.windows[0] if window.label == "yes"]
    assert window.start <= focus(found)[0] < focus(found)[1] <= window.end


@given(st.integers(1, 400), st.data())
def test_passages_cover_the_text_and_fit_the_window(length, data):
    stops, pauses = (sorted(data.draw(st.sets(st.integers(1, length)))) for _ in range(2))
    spans = cut_passages(length, 30, stops, pauses)
    assert all(0 < end - start <= 30 for start, end in spans)
    assert {at for span in spans for at in range(*span)} == set(range(length))


@given(st.integers(2, 400), st.data())
def test_each_edge_starts_or_ends_its_sentence_and_fits_the_window(length, data):
    stops = sorted(data.draw(st.sets(st.integers(1, length - 1), max_size=20)))
    sentences = [(start, end) for start, end in pairwise((0, *stops, length)) if end - start > 4]
    for (first, last), edges in zip(sentences, cut_edges(length, 30, stops), strict=True):
        assert all((start == first) != (end == last) for start, end in edges)
        assert all(first <= start < end <= min(last, start + 30) for start, end in edges)


@pytest.mark.parametrize(
    ("yes", "label", "doubtful"), [(0.55, 0, False), (0.85, 1, True), (0.99, 1, False)]
)
def test_a_sentence_is_ignored_reviewed_or_accepted_by_its_reliability(yes, label, doubtful):
    judge, text = (
        reader(512, 128),
        "好好好好好好好。" * 20 + "差差差差差\n" + "好好好好好好好。" * 5,
    )
    passages = cut(judge, [text], any_label=1)
    found = merged(
        judge, passages, [yes if part == (160, 165) else 0.01 for part in passages.cuts[0].parts]
    )
    gate = judge._gate
    views = views_of([text], Normalization.KEEP_FORMS, gate.lexicon, None, any_label=1)
    decisions = gate.decide(views.with_model(found, gate.lexicon), MODEL_RUNG, MODEL_RUNG)
    assert (found.labels[0], decisions.doubtful[0]) == (label, doubtful)
    assert [one.evidence.text.strip() for one in found.passages.values()] == ["差差差差差"] * label
