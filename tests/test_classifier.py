import multiprocessing
import random
import time
import weakref
from dataclasses import replace

import pytest

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.classifier import Classifier
from glyphgate.engine.engine import Device, Engine
from glyphgate.errors import Expired, InvalidInput, Unavailable
from glyphgate.settings import Settings
from tests.support.backends import Watched
from tests.support.serving import eventually

PRAISE, COMPLAINT = (
    "房间很干净，服务也很周到，下次还会再来。",
    "质量太差了，用了两天就坏，非常失望。",
)


def test_the_example_model_tells_praise_from_complaint(classifier):
    answers = classifier.classify_many([PRAISE, COMPLAINT])
    assert [(a.label, a.needs_review) for a in answers] == [
        ("positive", False),
        ("negative", False),
    ]


@pytest.mark.parametrize("early_exit", [True, False])
def test_an_answer_does_not_depend_on_its_neighbours(early_exit):
    chance = random.Random(0)
    sizes = [*range(1, 70), *range(120, 140, 2), 250, 260, 270]
    texts = ["".join(chance.choices(PRAISE + COMPLAINT, k=size)) for size in sizes]
    settings = Settings(device="cpu", early_exit=early_exit, cache_size=0)
    with Classifier.open(settings=settings) as model:
        for text, together in zip(texts, model.classify_many(texts), strict=True):
            alone = model.classify(text)
            assert together.scores == pytest.approx(alone.scores, abs=2e-4)
            assert together.reliability == pytest.approx(alone.reliability, abs=2e-4)


def test_a_sure_text_leaves_early_and_an_unsure_one_gets_full_depths_answer(classifier):
    chance = random.Random(1)
    mixed = ["".join(chance.choices(PRAISE + COMPLAINT, k=12)) for _ in range(200)]
    bundle, whole = classifier.bundle, Settings(device="cpu", early_exit=False)
    stages = [stage.model_copy(update={"threshold": 0.8}) for stage in bundle.manifest.stages]
    strict = replace(bundle, manifest=bundle.manifest.model_copy(update={"stages": stages}))
    inputs = classifier.reader.preprocess(
        classifier.views([PRAISE, *mixed], None).texts, {}
    ).windows
    staged = OnnxBackend.open(strict, "cpu", classifier.settings).run(inputs)
    full = OnnxBackend.open(bundle, "cpu", whole).run(inputs)
    deep = staged.blocks == 4
    assert staged.blocks[0] == 1 and set(full.blocks) == {4} and deep.any()
    assert staged.probabilities[deep] == pytest.approx(full.probabilities[deep], abs=1e-5)


@pytest.mark.parametrize("footer", ["-" * 200, "Sent from my phone. Do not reply. " * 8])
def test_under_any_a_part_that_the_model_cannot_read_decides_nothing(classifier, footer):
    assert classifier.classify(PRAISE * 30 + footer, "any:negative").label == "positive"


def test_a_bad_text_raises_alone_and_stands_as_an_error_in_a_list(classifier):
    with pytest.raises(InvalidInput, match="empty"):
        classifier.classify(" \u200b")
    good, bad = classifier.classify_many([PRAISE, "好" * 100_001])
    assert good.label == "positive" and "100,000" in str(bad)


def test_an_explanation_blames_the_words_that_matter(classifier):
    text = "昨天下午收到的东西，太差了"
    weightiest = max(classifier.explain(text).influences, key=lambda span: span.weight)
    assert text[weightiest.start : weightiest.end] in "太差"


def test_no_texts_give_no_readings(classifier):
    assert len(classifier.read([]).labels) == 0 and classifier.classify_many([]) == []


@pytest.mark.parametrize("cache_size, runs", [(0, 3), (10, 1)])
async def test_the_cache_works_in_process_for_both_kinds_of_call(classifier, cache_size, runs):
    settings, backend = (
        Settings(cache_size=cache_size, early_exit=False),
        Watched(classifier.runner.backend),
    )
    engine = Engine(Device("cpu", ""), settings)
    with Classifier(classifier.bundle, engine, settings, engine.attach(backend)) as model:
        assert [model.classify(PRAISE)] == model.classify_many([PRAISE])
        assert (await model.classify_async([PRAISE]))[0].label == "positive"
    assert len(backend.batches) == runs
    with pytest.raises(Unavailable, match="closed"):
        model.classify(COMPLAINT)


async def test_explain_async_gives_what_explain_does_and_keeps_its_deadline(classifier):
    found = await classifier.explain_async(COMPLAINT)
    assert found == classifier.explain(COMPLAINT)
    assert found.prediction.label == "negative" and found.influences
    with pytest.raises(Expired):
        await classifier.explain_async(PRAISE, deadline=time.monotonic() - 1)


def test_a_classifier_that_is_let_go_is_freed_at_once(small_bundle):
    with Classifier.open(small_bundle, Settings(device="cpu")) as model:
        model.classify(PRAISE)
    backend, model = weakref.ref(model.runner.backend), None
    eventually(lambda: backend() is None)


def test_a_forked_process_can_open_a_classifier_of_its_own(classifier, small_bundle):
    def classify():
        with Classifier.open(small_bundle, Settings(device="cpu")) as model:
            model.classify(PRAISE)

    classifier.classify(PRAISE)
    child = multiprocessing.get_context("fork").Process(target=classify, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
