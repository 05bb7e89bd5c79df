import math
import struct

import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

from glyphgate.errors import TrainingError
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.training import trainer as loop
from glyphgate_export.training.progress import Display
from tests.training.runs import before_step, make_trainer, trained


def read_log(folder):
    """Tag to step to value. A record is a length, a checksum, an event and a checksum."""
    [path] = folder.glob("log/*/events.out.tfevents.*")
    scalars, rest = {}, path.read_bytes()
    while rest:
        (length,) = struct.unpack_from("<Q", rest)
        event, rest = Event.FromString(rest[12 : 12 + length]), rest[16 + length :]
        for value in event.summary.value:
            scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    return scalars


def warnings(capsys):
    lines = capsys.readouterr().err.splitlines()
    return [line for line in lines if line.startswith("warning: step")]


def test_a_healthy_run_learns_logs_every_100_steps_and_warns_of_nothing(tmp_path, capsys):
    training = make_trainer(tmp_path, epochs=9, deep_share=0.5, stall_boosts=3).run()
    assert min(training["dev_accuracy"].values()) > 0.9
    assert not warnings(capsys)
    log = read_log(tmp_path)
    layers = ["embedding", "block1", "block2", "exit1", "exit2"]
    tags = ["train/loss", "train/learning_rate", *(f"gradient_norm/{name}" for name in layers)]
    tags += [f"entropy_block{block}/head{head}" for block in (1, 2) for head in range(1, 7)]
    for tag in tags:
        assert list(log[tag]) == [100, 108]
        assert all(0 < value < 10 for value in log[tag].values())
    assert log["train/loss"][108] < log["train/loss"][100]


def test_a_killed_layer_is_named_once(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(loop, "LOG_EVERY_STEPS", 6)
    trainer = make_trainer(tmp_path)
    trainer.network.blocks[1].register_forward_hook(
        lambda _, inputs, output: (inputs[0][:, :1] + 0 * output[0], output[1])
    )
    trainer.run()
    [warning] = warnings(capsys)
    assert "block2 is not learning" in warning


def test_collapsed_attention_is_named(tmp_path, capsys):
    trainer = make_trainer(tmp_path)
    with torch.no_grad():
        trainer.network.blocks[0].query.weight *= 1e4
    trainer.run()
    [warning] = warnings(capsys)
    assert "attention has collapsed in block1" in warning


@pytest.mark.parametrize(("allowed", "factors"), [(0, [1, 1, 1, 1]), (2, [1, 1.2, 1.44, 1.44])])
def test_a_stalled_embedding_raises_the_rate_a_bounded_number_of_times(
    tmp_path, monkeypatch, allowed, factors
):
    monkeypatch.setattr(loop, "LOG_EVERY_STEPS", 6)
    trainer = make_trainer(tmp_path, epochs=2, stall_boosts=allowed)
    trainer.network.embedding.requires_grad_(False)
    trainer.run()
    rates = read_log(tmp_path)["train/learning_rate"]
    found = [rate / trainer.schedule.rate(step - 1) for step, rate in rates.items()]
    assert found == pytest.approx(factors)


def test_one_loss_that_is_not_finite_is_skipped_with_a_warning(tmp_path, capsys):
    trainer = make_trainer(tmp_path)
    before_step(trainer, lambda n: trainer.objective.label_weights.fill_(math.inf if n == 3 else 1))
    model = trained(trainer)
    [warning] = warnings(capsys)
    assert "step 3: the loss or its gradient is not finite" in warning
    assert all(value.isfinite().all() for value in model.encoder.parameters())


@pytest.mark.parametrize("ruined_at", [13, 24], ids=["seen in the loss", "seen on dev"])
def test_the_last_good_checkpoint_stands_after_a_run_diverges(tmp_path, ruined_at):
    trainer = make_trainer(tmp_path, epochs=3)
    weight = trainer.network.blocks[0].value.weight
    before_step(trainer, lambda step: step == ruined_at and weight.data.fill_(math.nan))
    with pytest.raises(TrainingError, match=r"not finite.*last good checkpoint stands"):
        trainer.run()
    kept = Checkpoint.load(tmp_path / "unfinished")
    assert kept.training["step"] == 12
    assert all(value.isfinite().all() for value in kept.encoder.parameters())
    assert (tmp_path / "unfinished" / "lexicon.tsv").exists()
    assert make_trainer(tmp_path, learning_rate=1e-3).run()["steps"] == 12


def test_without_a_terminal_progress_is_a_line_now_and_then(capsys):
    now = 0
    with Display(clock=lambda: now).bar(total=120, first=20) as advance:
        for now in range(1, 71):
            advance(20 + now, "loss 0.5")
    assert capsys.readouterr().err.splitlines() == [
        "30/120: loss 0.5, 0:01:30 left",
        "60/120: loss 0.5, 0:01:00 left",
        "90/120: loss 0.5, 0:00:30 left",
    ]
