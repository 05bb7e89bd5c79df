import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glyphgate.batching.group import PART_SIZE
from glyphgate.batching.offload import ahead
from glyphgate.classifier import Classifier
from glyphgate.errors import InferenceFailed, InvalidInput, SettingsError, Unavailable
from glyphgate.pipeline.columns import COLUMNS, USUAL_COLUMNS
from glyphgate.settings import Settings
from tests.offline.tables import SMALL, STORED, as_row, roughly, topic_texts
from tests.support.backends import Watched
from tests.support.models import tagged_rows
from tests.support.serving import eventually

CPU = Settings(device="cpu", threads=1, cache_size=0)


@pytest.fixture(scope="module")
def small():
    with Classifier.open(SMALL, CPU) as opened:
        yield opened


@pytest.mark.parametrize("kind", ["bundle", "pair", "several"])
def test_every_column_is_what_a_prediction_says(kind, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(
        "version: 2\nrules: [{id: a, label: food, any: [台风], always: true}]", "utf-8"
    )
    (known := tmp_path / "known.csv").write_text("text,label\n足球跑步,weather", "utf-8")
    own = CPU.model_copy(update={"rules": rules, "corrections": known})
    texts = [*topic_texts(120), *(row.text for row in tagged_rows(40))]
    texts[5:5] = "台风", "足球跑步", " ", "足球" * 900, "好" * 100_001, "안녕"
    with Classifier.open(STORED / kind, own) as classifier:
        answers = classifier.classify_arrow(pa.array(texts), COLUMNS)
        expected = [as_row(found, COLUMNS) for found in classifier.classify_many(texts)]
    answers.validate(full=True)
    assert answers.to_pylist() == roughly(expected)
    assert expected[5]["rule_id"] == "a" and answers["error"].null_count == len(texts) - 2
    assert (expected[6]["source"], expected[6]["predicted_label"]) == ("correction", "weather")
    assert any(row["escalated"] for row in expected) == (kind == "pair")
    assert any(len(row["predicted_labels"] or ()) > 1 for row in expected) == (kind == "several")


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from([None, "", "足球", "米饭😀", "雨" * 300]), max_size=5)),
    st.sampled_from([pa.string(), pa.large_string(), pa.string_view(), pa.binary(), "dictionary"]),
)
def test_any_layout_of_strings_gives_the_same_answers(small, chunks, kind):
    if kind == "dictionary":
        arrays = [pa.array(chunk, pa.string()).dictionary_encode() for chunk in chunks]
        array = pa.chunked_array(arrays, pa.dictionary(pa.int32(), pa.string()))
    else:
        array = pa.chunked_array([pa.array(chunk, kind) for chunk in chunks], kind)
    texts = [text for chunk in chunks for text in chunk][1:]
    expected = [
        as_row(InvalidInput("the text is null") if text is None else small.classify_many([text])[0])
        for text in texts
    ]
    answers = small.classify_arrow(array[1:])
    assert answers.to_pylist() == roughly(expected)
    assert answers.schema.names == list(USUAL_COLUMNS)


def test_a_row_without_a_text_fails_alone_in_any_part(small):
    cells = [("足球" + " " * (row % 400)).encode() for row in range(17_000)]
    cells[350], cells[16_400], cells[16_999] = None, "足球".encode()[:-1], None
    array = pa.array(cells).view(pa.string())
    errors = small.classify_arrow(array, ["error"])["error"].to_pylist()
    assert {row: error for row, error in enumerate(errors) if error} == {
        350: "the text is null",
        16_400: "the text is not UTF-8",
        16_999: "the text is null",
    }
    assert small.classify_arrow(pa.nulls(2))["needs_review"].to_pylist() == [True, True]


def test_what_is_wrong_with_the_whole_call_is_raised(small):
    for texts in pa.array([1]), ["足球"]:
        with pytest.raises(InvalidInput, match="must be an Arrow array of strings"):
            small.classify_arrow(texts)
    for columns in ["label"], [], "error":
        with pytest.raises(SettingsError, match="some of predicted_label"):
            small.classify_arrow(pa.array(["足球"]), columns)
    with pytest.raises(InvalidInput, match="aggregation"):
        small.classify_arrow(pa.array(["足球"]), aggregation="max")


def test_the_next_parts_wait_in_the_queue_while_one_runs(small):
    backend, queue = Watched(small.runner.backend), small.engine.model_runner.scheduler
    held = Classifier(small.bundle, small.engine, CPU, replace(small.runner, backend=backend))
    backend.is_open.clear()
    texts = pa.array([f"{row:040}" for row in range(PART_SIZE // 20)])
    caller = threading.Thread(target=held.classify_arrow, args=[texts])
    caller.start()
    try:
        eventually(lambda: queue.tokens > PART_SIZE * 1.5)
    finally:
        backend.is_open.set()
        caller.join()


def test_a_text_runs_once_in_a_call_and_in_batches_that_no_other_call_changes(small):
    backend, queue = Watched(small.runner.backend), small.engine.model_runner.scheduler
    cached = Settings(device="cpu", threads=1)
    held = Classifier(small.bundle, small.engine, cached, replace(small.runner, backend=backend))
    backend.is_open.clear()
    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            pool.submit(held.classify_arrow, pa.array(["足球", "米饭"] * 50))
        try:
            eventually(lambda: queue.tokens >= 12)
        finally:
            backend.is_open.set()
    assert list(map(len, backend.batches)) == [2, 2, 2]


def test_a_device_that_fails_every_text_stops_the_call():
    with Classifier.open(SMALL, CPU) as opened:
        backend = Watched(opened.runner.backend)
        backend.before = lambda ids: 1 / 0
        broken = Classifier(
            opened.bundle, opened.engine, CPU, replace(opened.runner, backend=backend)
        )
        with pytest.raises(InferenceFailed):
            broken.classify_arrow(pa.array(["足球", None, "米饭"]))
    with pytest.raises(Unavailable):
        opened.classify_arrow(pa.array(["足球"]))


def test_work_ahead_is_bounded_and_is_cancelled_with_its_caller():
    started = []

    def start(item):
        started.append(Future())
        if item < 2:
            started[-1].set_result(-item)
        return started[-1]

    results = ahead(start, range(100), 2)
    assert [next(results), next(results)] == [(0, 0), (1, -1)]
    results.close()
    assert [future.cancelled() for future in started] == [False, False, True, True]
