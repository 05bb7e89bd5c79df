import pytest
import torch

from glyphgate.errors import TrainingError
from glyphgate.files import Example
from glyphgate_export.training import hardware
from glyphgate_export.training.data.corpus import Corpus
from tests.support.models import topic_rows
from tests.training.runs import make_trainer, trained


def prepare(folder, **options):
    """Without dropout, and with every term of the loss."""
    weights = {"food": 3}
    trainer = make_trainer(
        folder, encoder={"dropout": 0}, batch_size=32, class_weights=weights, **options
    )
    trainer.trainee.guidance_weight = 0.05
    sizes = []
    trainer.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    return trainer.learner, trainer.train.sample(32), sizes


def gradient(learner, batch):
    learner.accumulate(batch)
    return torch.cat([p.grad.flatten() for p in learner.network.parameters()])


def exhaust_memory_above(learner, rows):
    """The allocator's real error, when the later layers already have their gradients."""

    def allocate(gradient):
        if len(gradient) > rows:
            torch.empty(2**58)

    def watch(module, inputs, output):
        output.register_hook(allocate)

    learner.network.embedding.register_forward_hook(watch)


@pytest.fixture(scope="module")
def large_batch_gradient(tmp_path_factory):
    learner, batch, sizes = prepare(tmp_path_factory.mktemp("run"))
    found = gradient(learner, batch)
    assert sizes == [32]
    assert found.norm() > 0.1
    return found


@pytest.mark.parametrize(("count", "expected"), [(4, [8, 8, 8, 8]), (3, [11, 11, 10])])
def test_micro_batches_add_up_to_one_large_batch(tmp_path, large_batch_gradient, count, expected):
    learner, batch, sizes = prepare(tmp_path, accumulate=count)
    assert torch.allclose(gradient(learner, batch), large_batch_gradient, atol=1e-6)
    assert sizes == expected


def test_memory_pressure_shrinks_the_micro_batch_but_not_the_batch(tmp_path, large_batch_gradient):
    learner, batch, sizes = prepare(tmp_path, memory_limit="1MiB")
    gradient(learner, batch)
    assert torch.allclose(gradient(learner, batch), large_batch_gradient, atol=1e-6)
    assert sizes == [32, 16, 8, 4, 2, 1, 1]


def test_a_batch_that_runs_out_of_memory_starts_over_in_parts(tmp_path, large_batch_gradient):
    learner, batch, sizes = prepare(tmp_path)
    exhaust_memory_above(learner, 8)
    assert torch.allclose(gradient(learner, batch), large_batch_gradient, atol=1e-6)
    assert sizes == [32, 16, 8, 8, 8, 8]


def test_one_text_that_does_not_fit_names_the_way_out(tmp_path):
    learner, batch, _ = prepare(tmp_path)
    exhaust_memory_above(learner, 0)
    with pytest.raises(TrainingError, match="lower --max-length"):
        learner.accumulate(batch)


@pytest.mark.skipif(torch.__version__ < "2.3", reason="earlier releases scale on CUDA only")
def test_fp16_skips_its_overflows_and_then_finds_the_fp32_gradient(tmp_path, monkeypatch):
    exact, batch, _ = prepare(tmp_path)
    monkeypatch.setattr(hardware, "fastest_precision", lambda device: torch.float16)
    learner, _, _ = prepare(tmp_path, mixed_precision=True)
    batch = batch.part(0, 1)  # one row's gradient is large enough to overflow at the first scale
    updates = [learner.learn(batch, rate=0) for _ in range(8)]
    assert updates[0] is None
    assert updates[-1].gradients == pytest.approx(exact.learn(batch, rate=0).gradients, rel=0.02)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_cuda_learns_in_mixed_precision(tmp_path, monkeypatch, precision):
    if precision == torch.bfloat16 and not torch.cuda.is_bf16_supported():
        pytest.skip("this GPU has no bfloat16")
    monkeypatch.setattr(hardware, "fastest_precision", lambda device: precision)
    options = {"device": "cuda", "mixed_precision": True, "guidance": True, "accumulate": 2}
    assert make_trainer(tmp_path, epochs=6, **options).run()["dev_accuracy"]["2"] > 0.9


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "common"), ({"balance": True}, "rare"), ({"class_weights": {"rare": 8}}, "rare")],
)
def test_class_weights_decide_a_text_that_both_labels_claim(tmp_path, options, expected):
    rows = [Example("米饭", "rare")] * 4 + [Example("米饭", "common")] * 12
    rows += [Example("足球", "common")] * 16
    trainer = make_trainer(tmp_path, Corpus(rows, rows), epochs=15, batch_size=32, **options)
    model, batch = trained(trainer), trainer.train.sample(1)
    assert model.labels[model.encoder(batch.ids, batch.lengths).logits[-1].argmax()] == expected


def test_a_weight_for_an_unknown_label_is_refused(tmp_path):
    with pytest.raises(TrainingError, match='"fod" is not one of "food"'):
        make_trainer(tmp_path, Corpus(topic_rows(9), topic_rows(3)), class_weights={"fod": 2})
