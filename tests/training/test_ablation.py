import json

import pytest
import torch
from typer.testing import CliRunner

from glyphgate.cli.main import app
from glyphgate.errors import DataError
from glyphgate.files import Example
from glyphgate_export.analysis.ablation import ablate_heads
from glyphgate_export.model.encoder import head_entropy
from glyphgate_export.training.data.corpus import write_examples
from glyphgate_export.training.data.dataset import Dataset
from tests.support.models import topic_rows, untrained_checkpoint

CPU = torch.device("cpu")
ROWS = topic_rows(60)


@torch.no_grad()
def test_each_figure_is_that_of_a_whole_pass_with_the_head_masked():
    model = untrained_checkpoint(blocks=3)
    batch = Dataset(ROWS, model.vocabulary, model.task, 512).sample(len(ROWS))
    # Centred, so that the labels are mixed and a head can tip them.
    centre = model.encoder(batch.ids, batch.lengths).logits[-1].mean(0)
    model.encoder.exits["3"].classifier.bias -= centre
    whole = model.encoder(batch.ids, batch.lengths)
    labels = whole.logits[-1].argmax(-1)
    ablation = ablate_heads(model, ROWS, CPU)
    assert ablation.accuracy == (labels == batch.labels).sum().item() / 60
    for block, heads in enumerate(ablation.blocks):
        entropies = head_entropy(whole.attention[block], batch.lengths).mean(0)
        assert [effect.entropy for effect in heads] == pytest.approx(entropies.tolist(), abs=1e-5)
        assert any(effect.labels_changed for effect in heads)
        for head, effect in enumerate(heads):
            mask = torch.ones(3, 6)
            mask[block, head] = 0
            without = model.encoder(batch.ids, batch.lengths, mask).logits[-1].argmax(-1)
            accuracy = (without == batch.labels).sum().item() / 60
            assert effect.accuracy_lost == pytest.approx(ablation.accuracy - accuracy)
            assert effect.labels_changed == (without != labels).sum().item() / 60


@pytest.mark.parametrize(("rows", "cause"), [([], "no rows"), ([Example("股", "coin")], '"coin"')])
def test_rows_that_the_model_cannot_be_judged_on_are_refused(rows, cause):
    with pytest.raises(DataError, match=cause):
        ablate_heads(untrained_checkpoint(), rows, CPU)


def test_the_table_the_page_and_the_json_tell_the_same(tmp_path, small_bundle):
    data, page = tmp_path / "a&b.jsonl", tmp_path / "heads.html"
    write_examples(data, ROWS)
    command = ["ablate", str(data), "--model", str(small_bundle), "--rows", "40"]
    figures = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    table = CliRunner().invoke(app, [*command, "--html", str(page)]).stdout
    assert figures["rows"] == 40
    losses = [[f"{100 * head['accuracy_lost']:.2f}" for head in b] for b in figures["blocks"]]
    assert [line.split()[2:] for line in table.splitlines() if "block" in line] == losses
    html = page.read_text(encoding="utf-8")
    cells = [cell.split(">")[1].split()[0] for cell in html.split("<td")[1:]]
    assert cells[:24] == [loss for block in losses for loss in block]
    assert "a&amp;b.jsonl" in html
