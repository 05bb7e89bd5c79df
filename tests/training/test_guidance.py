import numpy as np
import pytest
import torch

from glyphgate.text.normalize import code_points
from glyphgate.text.vocabulary import Vocabulary
from glyphgate_export.model.config import EncoderConfig
from glyphgate_export.training.data.dataset import Batch
from glyphgate_export.training.guidance import PATTERNS, Guidance, guidance_weight
from glyphgate_export.training.optimizer import Schedule
from tests.training.runs import NARROW, make_trainer

TEXT = "房间很大,床不软."
VOCABULARY = Vocabulary().extended([TEXT], min_count=1)
BATCH = Batch.of([VOCABULARY.encode(code_points(t)) for t in (TEXT, "房外")], np.zeros(2, np.int64))


def make_guidance(**options):
    return Guidance(
        VOCABULARY, EncoderConfig(vocabulary_size=99, label_count=2, **NARROW, **options)
    )


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("neighbours", "大,床不软"),
        ("clause", "床不软."),
        ("punctuation", ",."),
        ("negation", "不"),
        ("degree", "很"),
        ("whole text", "^" + TEXT),
    ],
)
def test_each_head_is_drawn_to_its_own_tokens(pattern, expected):
    patterns = make_guidance().patterns(BATCH.ids, BATCH.lengths)
    row = patterns[0, PATTERNS.index(pattern), 1 + TEXT.index("床")]
    assert "".join(c for c, p in zip("^" + TEXT, row, strict=True) if p == row.max()) == expected


@pytest.mark.parametrize("options", [{}, {"positions": "alibi"}, {"attention_window": 1}])
def test_patterns_are_distributions_over_what_a_head_can_see(options):
    patterns = make_guidance(**options).patterns(BATCH.ids, BATCH.lengths)
    assert torch.allclose(patterns.sum(-1), torch.tensor(1.0))
    assert not patterns[1, :, :, 3:].any()
    assert bool(patterns[0, :, 1, 3:].any()) != ("attention_window" in options)
    # The second text has no negation, and its unknown character does not count as one.
    assert torch.allclose(patterns[1, PATTERNS.index("negation"), 0, :3], torch.tensor(1 / 3))


def test_attention_that_follows_the_patterns_costs_nothing():
    guidance = make_guidance()
    patterns = guidance.patterns(BATCH.ids, BATCH.lengths)
    assert (
        guidance.loss([patterns, patterns[:, :, :1]], BATCH.ids, BATCH.lengths).abs().max() < 1e-6
    )
    assert guidance.loss([patterns.flip(1)], BATCH.ids, BATCH.lengths)[0] > 0.5


def test_the_weight_rises_from_a_hundredth_to_five_after_warm_up():
    weights = [guidance_weight(Schedule(1e-3, 1000), step) for step in (99, 100, 550, 999)]
    assert weights == pytest.approx([0, 0.01, 0.03, 0.05], abs=1e-4)


def test_guided_heads_end_nearer_to_their_patterns(tmp_path):
    def distance(**options):
        trainer = make_trainer(tmp_path, epochs=3, learning_rate=0.02, **options)
        trainer.run()
        batch = trainer.dev.sample(30)
        attention = trainer.network.eval()(batch.ids, batch.lengths).attention
        return trainer.trainee.guidance.loss(attention, batch.ids, batch.lengths).mean()

    assert distance(guidance=True) < 0.95 * distance()
