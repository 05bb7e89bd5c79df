"""Training runs small enough for a test."""

import pytest

from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.encoder_trainee import EncoderTrainee
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.trainer import Trainer
from tests.support.models import topic_rows

NARROW = {"width": 24, "head_size": 4, "feed_forward": 32, "lstm_size": 8, "blocks": 2}
TOPICS = Corpus(topic_rows(96), topic_rows(30, seed=1))


def make_trainer(folder, corpus=TOPICS, init=None, encoder=None, **options):
    """12 steps an epoch."""
    usual = {"epochs": 1, "batch_size": 8, "learning_rate": 5e-3, "augment": 0, "device": "cpu"}
    shape = ({} if init else NARROW) | (encoder or {})
    chosen = TrainingOptions(**usual | {"mixed_precision": False, "encoder": shape} | options)
    return Trainer(EncoderTrainee(corpus, chosen, init), corpus, RunFolder(folder), Display())


def trained(trainer):
    trainer.run()
    return Checkpoint.load(trainer.folder.path)


def interrupt(trainer, at):
    def action(step):
        if step == at:
            raise KeyboardInterrupt

    before_step(trainer, action)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()


def before_step(trainer, action):
    """Calls `action` with each step's number, counted from 1, before the step runs."""
    learn, steps = trainer.learner.learn, iter(range(1, 10**6))

    def learn_after_action(*arguments):
        action(next(steps))
        return learn(*arguments)

    trainer.learner.learn = learn_after_action


def same_weights(first, second):
    weights = second.encoder.state_dict()
    return all(value.equal(weights[name]) for name, value in first.encoder.state_dict().items())
