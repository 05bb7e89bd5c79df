import re

import pytest

from glyphgate.errors import TrainingError
from glyphgate.files import Example
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.encoder_trainee import EncoderTrainee
from glyphgate_export.training.options import TrainingOptions
from tests.support.models import topic_rows, untrained_checkpoint
from tests.training.runs import NARROW, make_trainer


def with_money(rows):
    """`sport` goes, and a label with characters of its own comes."""
    money = str.maketrans("足球篮排跑步游泳", "股票基金银行利率")
    return [Example(r.text.translate(money), r.label.replace("sport", "coin")) for r in rows]


def test_a_bundle_keeps_what_it_knew_and_learns_new_labels_and_characters(tmp_path, small_bundle):
    old = load_source(small_bundle)
    corpus = Corpus(with_money(topic_rows(96)), with_money(topic_rows(30, seed=1)))
    trainer = make_trainer(tmp_path, corpus, init=old, epochs=4, deep_share=0.5)
    new = trainer.trainee.model
    assert new.labels == ["coin", "food", "weather"]
    assert new.vocabulary.characters.startswith(old.vocabulary.characters)
    assert "股" in new.vocabulary.characters
    batch = trainer.train.sample(1)  # about food, so the old model knows every character
    before, after = (m.encoder.eval()(batch.ids, batch.lengths).logits[-1][0] for m in (old, new))
    assert after[1:].tolist() == pytest.approx(before[[0, 2]].tolist(), abs=1e-5)
    assert trainer.run()["dev_accuracy"]["4"] > 0.9


@pytest.mark.parametrize("positions", ["sinusoidal", "learnt"])
@pytest.mark.parametrize(("length", "interpolated_from"), [(16, None), (32, None), (64, 32)])
def test_another_length_cuts_or_interpolates_the_positions(
    tmp_path, positions, length, interpolated_from
):
    old = untrained_checkpoint(positions=positions, max_length=32)
    new = make_trainer(tmp_path, init=old, encoder={"max_length": length}).network
    assert new.config.interpolated_from == interpolated_from
    last_row = old.encoder.embedding.position_table(min(length, 32))[-1]
    assert new.embedding.position_table(length)[-1].allclose(last_row, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{"preset": "base"}, {"encoder": {"blocks": 2}}, {"encoder": {"positions": "rope"}}]
)
def test_a_shape_that_the_weights_do_not_fit_is_refused(tmp_path, options):
    with pytest.raises(TrainingError, match="its weights fit no other"):
        make_trainer(tmp_path, init=untrained_checkpoint(), **options)


@pytest.mark.parametrize(("width", "rate"), [(128, 1e-3), (256, 1e-3), (512, 3e-4)])
def test_the_default_rate_suits_the_width(tmp_path, width, rate):
    assert (
        make_trainer(tmp_path, encoder={"width": width}, learning_rate=None).schedule.peak == rate
    )


@pytest.mark.parametrize(
    ("rows", "given", "steps"),
    [
        (500, {}, 400),
        (50, {}, 80),
        (6400, {}, 600),
        (500, {"epochs": 3}, 48),
        (50, {"steps": 7}, 7),
    ],
)
def test_few_rows_get_more_epochs_unless_the_length_is_given(rows, given, steps):
    corpus = Corpus(topic_rows(rows), topic_rows(3))
    assert EncoderTrainee(corpus, TrainingOptions(encoder=NARROW, **given)).steps == steps


@pytest.mark.parametrize("epochs", [1, 6])
def test_a_model_that_the_lexicon_beats_points_to_a_pretrained_one(tmp_path, capsys, epochs):
    trainer = make_trainer(tmp_path, epochs=epochs, learning_rate=1e-6 if epochs == 1 else 1e-2)
    trainer.compare_with_lexicon(trainer.run())
    said = re.search("the lexicon alone scores .* --from google-bert", capsys.readouterr().err)
    assert bool(said) == (epochs == 1)
