"""Tiny transformers models that know the characters of `topic_rows`, built with no download."""

from pathlib import Path

import pytest

from tests.support.models import FILLER, WORDS

STORED = Path(__file__).parents[1] / "formats/pretrained/v2"
"""`bundle` there is the export of a tiny XLM-R, named `subwords`, which needs no transformers."""
CHARACTERS = list(dict.fromkeys("".join([*WORDS.values(), FILLER, ",.!?"])))
LETTERS = list("abcdefghijklmnopqrstuvwxyz0123456789")


def tiny_tokenizer(kind):
    """WordPiece, or for XLM-R SentencePiece, in which `今天` and `我们` are one token each."""
    transformers = pytest.importorskip("transformers")
    if kind.endswith("roberta"):
        pieces = ["▁", "今天", "我们", "▁hello", "world", *CHARACTERS, *LETTERS]
        specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>")]
        return transformers.XLMRobertaTokenizer(vocab=specials + [(p, -1.0) for p in pieces])
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "hello", "##world", *CHARACTERS]
    pieces += [*LETTERS, *(f"##{letter}" for letter in LETTERS)]
    return transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)})


def save_tiny_model(folder, kind="bert", labels=tuple(WORDS), seed=0, **options):
    """A classifier with random weights and windows of 64 tokens; with no `labels`, a bare encoder.

    `kind` is a `model_type`, and `options` go to its config. It skips without transformers.
    """
    transformers = pytest.importorskip("transformers")
    import torch

    tokenizer = tiny_tokenizer(kind)
    shape = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "hidden_size": 32,
        "num_attention_heads": 4,
        "num_hidden_layers": 2,
        "intermediate_size": 64,
        "max_position_embeddings": 66 if kind.endswith("roberta") else 64,
        "initializer_range": 0.1,
    }
    if kind == "distilbert":
        shape["hidden_dim"] = shape.pop("intermediate_size")
    if labels:
        shape |= {"id2label": dict(enumerate(labels))}
    builder = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    torch.manual_seed(seed)
    model = builder.from_config(transformers.AutoConfig.for_model(kind, **shape | options))
    with torch.no_grad():  # so that a graph which forgets a bias or a norm cannot agree
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def transformers_scores(folder, texts):
    """For each text, each label's probability, by transformers' own pipeline."""
    transformers = pytest.importorskip("transformers")
    classify = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")
    return [{one["label"]: one["score"] for one in found} for found in classify(texts)]
