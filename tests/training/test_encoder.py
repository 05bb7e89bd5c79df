import numpy as np
import pytest
import torch

from glyphgate.text.normalize import code_points
from glyphgate.text.vocabulary import Vocabulary
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.training.data.augment import HomophoneAugmenter
from tests.training.runs import make_trainer, same_weights

OPTIONS = [
    {"positions": "learnt", "max_length": 16},
    {"positions": "rope", "attention_temperature": 2.0},
    {"positions": "alibi", "attention_window": 2},
    {"blocks": 1},
    {"blocks": 3},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_an_option_trains_stays_in_the_checkpoint_and_ignores_padding(tmp_path, options):
    trainer = make_trainer(tmp_path, encoder=options, batch_size=32, guidance=True)
    trainer.run()
    model = Checkpoint.load(tmp_path)
    assert options.items() <= model.encoder.config.model_dump().items()
    assert same_weights(model, trainer.trainee.model)
    batch = trainer.dev.sample(6)
    alone = [batch.part(row, 1) for row in range(len(batch))]
    logits = torch.cat([model.encoder(one.ids, one.lengths).logits[-1] for one in alone])
    assert model.encoder(batch.ids, batch.lengths).logits[-1].allclose(logits, atol=1e-5)


def test_augmentation_swaps_a_fifth_of_the_characters_for_homophones_only():
    vocabulary = Vocabulary().extended(["在再好"], min_count=1)
    ids = vocabulary.encode(code_points("在好" * 500))
    swapped = HomophoneAugmenter(vocabulary, 1.0)(ids, np.random.default_rng(0))
    assert set(swapped[swapped != ids]) == set(vocabulary.encode(code_points("再")))
    assert (swapped[1::2] == ids[1::2]).all()
    assert (swapped != ids).sum() == pytest.approx(100, abs=25)
