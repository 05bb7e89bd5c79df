"""Small encoders and made-up rows, for tests that need a bundle of their own."""

import json
import random

from glyphgate.files import Example
from glyphgate.text.vocabulary import Vocabulary

WORDS = {"food": "米饭面条饺子汤菜", "sport": "足球篮排跑步游泳", "weather": "晴阴雨雪风雾冷热"}
FILLER = "今天我们的很是了一个，。"


def topic_rows(count, seed=0):
    chance = random.Random(seed)
    labels = [list(WORDS)[row % len(WORDS)] for row in range(count)]
    return [
        Example("".join(chance.choices(WORDS[label] * 2 + FILLER, k=chance.randint(6, 30))), label)
        for label in labels
    ]


def mixed_rows(count, seed=0):
    """Each has the words of two topics, so a model is in doubt. Its label has one more."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        first, second = chance.sample(list(WORDS), 2)
        characters = chance.choices(WORDS[first], k=5) + chance.choices(WORDS[second], k=4)
        rows.append(Example("".join(chance.sample(characters, 9)), first))
    return rows


def tagged_rows(count, seed=0):
    """Each has any number of the topics."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        topics = tuple(sorted(chance.sample(list(WORDS), chance.choice([0, 1, 1, 2]))))
        parts = ["".join(chance.choices(WORDS[topic], k=6)) for topic in topics]
        rows.append(Example("".join([*chance.choices(FILLER[:-2], k=6), *parts]), topics))
    return rows


def save_rows(path, rows):
    path.write_text(
        "".join(json.dumps({"text": row.text, "label": row.label}) + "\n" for row in rows)
    )
    return path


def export_learnt(out, rows=None):
    """A model that knows the topics and promises 3%. Its training folder is `out`.run."""
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
    from glyphgate_export.training.data.corpus import Corpus
    from tests.training.runs import make_trainer, trained

    corpus = Corpus(rows or topic_rows(600) + mixed_rows(200), topic_rows(30, seed=1))
    run = out.with_suffix(".run")
    checkpoint = trained(make_trainer(run, corpus, epochs=2, batch_size=16))
    options = ExportOptions("topics", lexicon=run / "lexicon.tsv", learnt=corpus.fingerprints)
    export_bundle(checkpoint, topic_rows(400, seed=2) + mixed_rows(100, seed=2), out, options)
    return out


def export_pair(out, expert):
    """An encoder that knows only food, as its other rows have both labels, with an expert."""
    from glyphgate_export.calibration.promise import Targets
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
    from glyphgate_export.training.data.corpus import Corpus
    from tests.training.runs import make_trainer, trained

    rows = topic_rows(300)
    both = [
        Example(row.text, label)
        for row in rows
        if row.label != "food"
        for label in ("sport", "weather")
    ]
    corpus = Corpus(rows[::3] * 2 + both, topic_rows(30, seed=1))
    checkpoint = trained(make_trainer(out.with_suffix(".run"), corpus, epochs=2, batch_size=16))
    options = ExportOptions("topics", Targets(0.05, {"weather": 0.05}), expert=expert)
    export_bundle(checkpoint, topic_rows(600, seed=6), out, options)
    return out


def untrained_checkpoint(seed=0, **options):
    """Every weight is random, so that a graph which forgets a bias or a norm cannot agree."""
    import torch

    from glyphgate_export.checkpoint import Checkpoint
    from glyphgate_export.model.config import EncoderConfig
    from glyphgate_export.model.encoder import Encoder

    vocabulary = Vocabulary().extended([*WORDS.values(), FILLER.strip("，。")], min_count=1)
    shape = {"width": 32, "head_size": 5, "feed_forward": 48, "lstm_size": 8, "lstm_input": 6}
    shape |= {"label_count": 3} | options
    torch.manual_seed(seed)
    encoder = Encoder(EncoderConfig(vocabulary_size=len(vocabulary), **shape))
    with torch.no_grad():
        for parameter in encoder.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return Checkpoint(encoder.eval(), vocabulary, list(WORDS))


def export_untrained(out, name="topics", seed=0, **options):
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle

    chosen = ExportOptions(name, accept_without_promise=True)
    export_bundle(untrained_checkpoint(seed, **options), topic_rows(30), out, chosen)
    return out
