"""What export counts is what a server does, and the stated promise is true of it."""

import json
import random

import pytest

from glyphgate.classifier import Classifier
from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon_file import Entry, format_entries
from glyphgate.gate.parameters import RUNGS
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.settings import Settings
from glyphgate.text.normalize import Normalization
from glyphgate_client import Client, Source
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
from glyphgate_export.exporting.sources import open_source
from tests.support.commands import invoke
from tests.support.models import FILLER, WORDS, save_rows, topic_rows

RULES = """
version: 2
rules:
  - {id: easy, label: food, any: [米饭, 饭米], always: true}
  - {id: net, label: sport, any: [雪雪, 球球]}
"""
TAKING_FOOD = RuleSet([Rule(id="food", label="food", any=list(WORDS["food"]), always=True)])


def varied_rows(seed):
    """Some have marks, some are long, and some hold characters that no model knows."""
    chance = random.Random(seed)
    forms = [
        *["{}"] * 150,
        *("@足球 {}", "{}#晴雨#", "{}[泪]", "{}//@小王:米饭面条", "龘靐齉龘靐齉{:.3}"),
    ]
    rows = topic_rows(400, seed)
    rows = [Example(chance.choice(forms).format(row.text), row.label) for row in rows]
    rows += [Example(f"{row.text}。" * 30, row.label) for row in chance.sample(rows, 6)]
    return list({row.text: row for row in rows}.values())


@pytest.mark.long
@pytest.mark.parametrize(
    ("seed", "aggregation", "share"),
    [(2, "any:food", None), pytest.param(2, "mean", 0.2, marks=pytest.mark.slow)],
)
def test_export_counts_the_dev_rows_that_a_server_accepts(
    serve, pair_bundle, learnt_bundle, tmp_path, seed, aggregation, share
):
    rows, rules = varied_rows(seed), tmp_path / "rules.yaml"
    rules.write_text(RULES, encoding="utf-8")
    lexicon = tmp_path / "lexicon.tsv"
    weights = dict.fromkeys(FILLER[:-2], 1) | dict.fromkeys(WORDS["food"], 200)
    entries = [Entry(phrase, 0, weight) for phrase, weight in weights.items()]
    lexicon.write_text(format_entries(entries, ["food"], Normalization.KEEP_FORMS), "utf-8")
    options = ExportOptions(
        "topics",
        Targets(0.1),
        aggregation,
        lexicon,
        rules,
        expert=learnt_bundle,
        expert_share=share,
    )
    gate = export_bundle(open_source(pair_bundle), rows, tmp_path / "bundle", options).gate
    assert tuple(gate.rungs) == RUNGS and gate.rules.ids == ("easy",)
    server = serve("--model", tmp_path / "bundle", "--expert-wait", 600)
    for rung, skip_expert in ("expert", False), ("model", True):
        with Client(server.address) as client:
            answers = client.classify_many([row.text for row in rows], skip_expert=skip_expert)
        accepted = [one for one in answers if not (one.needs_review or one.source is Source.RULE)]
        expected = gate.rungs[rung].expected
        assert len(accepted) == round(sum(expected.settled.values()) * len(rows)) > len(rows) / 4
        assert sum(one.escalated for one in answers) == round(expected.escalated * len(rows))
        assert any(one.rule_id for one in answers) and any(one.needs_review for one in answers)
    assert 0 < gate.expected.escalated <= (share or 1) + 0.02
    assert (
        server.metric("exits_total", block="0") >= 2 * expected.settled["lexicon"] * len(rows) > 0
    )


@pytest.mark.parametrize(("foods", "promised"), [(0, 0.03), (100, 0.045), (400, None)])
def test_other_rules_that_take_texts_raise_the_promise_or_withdraw_it(
    learnt_bundle, foods, promised
):
    rows = topic_rows(1200, seed=3)
    texts = [row.text for row in rows if row.label != "food"][:200]
    texts += [row.text for row in rows if row.label == "food"][:foods]
    with Classifier.open(learnt_bundle, Settings(device="cpu"), TAKING_FOOD) as model:
        model.classify_many(texts)
        stated = model.stated
    assert stated.promised_error == (promised and pytest.approx(promised, abs=0.002))
    assert "other always rules" in stated.promise


def test_rules_check_shows_what_rules_do_to_the_promise(learnt_bundle, tmp_path):
    rules, data = tmp_path / "rules.yaml", save_rows(tmp_path / "rows.jsonl", topic_rows(300, 3))
    rules.write_text(
        "rules: [{id: a, label: food, regex: '[米饭面条饺子]', always: true}]", "utf-8"
    )
    command = "rules", "check", rules, "--data", data, "--model", learnt_bundle
    report = json.loads(invoke(*command, "--json"))
    assert report["accepted_with_rules"] < 0.75 * report["accepted_without_rules"]
    assert 0.04 < report["promised_error"] < 0.05
    assert "It was fitted for 3.0%" in invoke(*command)
