import pytest

from glyphgate.errors import TrainingError
from glyphgate.files import read_examples
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.folder import RunFolder
from tests.training.runs import TOPICS, before_step, interrupt, make_trainer, same_weights, trained


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}


def test_a_finished_model_stands_until_the_next_run_finishes(tmp_path, capsys):
    first = trained(make_trainer(tmp_path))
    before = files_of(tmp_path)
    assert set(before) == {"best.safetensors", "lexicon.tsv", "held-out.jsonl", "trained-on.txt"}
    other = Corpus(TOPICS.train, TOPICS.dev[:9])
    interrupt(make_trainer(tmp_path, other, epochs=2), at=14)
    assert "replaced only if this run finishes" in capsys.readouterr().err
    assert files_of(tmp_path) == before
    assert not same_weights(trained(make_trainer(tmp_path, other, epochs=2)), first)
    assert read_examples([tmp_path / "held-out.jsonl"]) == other.dev
    assert not (tmp_path / "unfinished").exists()


def test_an_unfinished_run_goes_on_only_with_its_own_data_and_options(tmp_path, capsys):
    interrupt(make_trainer(tmp_path, epochs=2), at=14)
    for change in ({"seed": 1}, {"corpus": Corpus(TOPICS.train[1:], TOPICS.dev)}):
        with pytest.raises(TrainingError, match="an unfinished run with other data or options"):
            make_trainer(tmp_path, epochs=2, **change).run()
    make_trainer(tmp_path, epochs=2, accumulate=2).run()
    assert "Resuming after step 12" in capsys.readouterr().err


def test_the_best_epoch_is_kept_not_the_last(tmp_path):
    trainer = make_trainer(tmp_path, epochs=3)
    classifier = trainer.network.exits["2"].classifier
    before_step(trainer, lambda step: step == 36 and classifier.weight.data.neg_())
    assert trainer.run()["step"] < 36


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path).claimed(), pytest.raises(TrainingError, match="another run"):
        make_trainer(tmp_path).run()


def test_a_bundle_or_a_file_is_not_trained_over(small_bundle):
    with pytest.raises(TrainingError, match="holds a bundle"):
        RunFolder(small_bundle)
    with pytest.raises(TrainingError, match="is a file"):
        RunFolder(small_bundle / "manifest.json")


def test_dev_rows_that_are_also_trained_on_raise_a_warning(tmp_path, capsys):
    make_trainer(tmp_path, Corpus(TOPICS.train[:9], TOPICS.train[5:20])).run()
    assert "warning: 4 of the dev rows are also training rows" in capsys.readouterr().err
