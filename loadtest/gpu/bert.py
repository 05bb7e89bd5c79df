"""The BERT that the benchmark serves, and transformers as its baseline."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import transformers

from glyphgate.text.ragged import Ragged
from glyphgate.text.tokenizer import padded
from glyphgate_export.exporting.model_files import write_manifest, write_model
from glyphgate_export.exporting.sources import open_source

_VOCABULARY = 21_128  # that of bert-base-chinese
_CHECKED_TEXTS = 32


def save_random_bert(folder: Path, texts: Sequence[str]) -> Path:
    """Speed does not depend on the weights. Its tokens are the characters of `texts`."""
    commonest = [character for character, _ in Counter("".join(texts).lower()).most_common()]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *filter(str.strip, commonest)]
    vocabulary = {piece: index for index, piece in enumerate(pieces[:_VOCABULARY])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=_VOCABULARY)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    return folder


def export_bert(source: Path, folder: Path, texts: Sequence[str]) -> Path:
    """With no gate fitted, since that changes no speed."""
    folder.mkdir()
    report = partial(print, file=sys.stderr)
    model = write_model(open_source(source), texts[:_CHECKED_TEXTS], folder, "bert", "mean", report)
    write_manifest(folder, model.bundle.manifest)
    return folder


def transformers_runner(folder: Path, device: str) -> Callable[[Ragged], object]:
    """Runs a batch in fp16, padded, and waits for its answers."""
    builder = transformers.AutoModelForSequenceClassification
    model = builder.from_pretrained(folder, dtype=torch.float16).to(device).eval()

    @torch.inference_mode()
    def run(windows: Ragged) -> object:
        ids, lengths = (torch.tensor(array, device=device) for array in padded(windows))
        mask = torch.arange(ids.shape[1], device=device) < lengths[:, None]
        return model(input_ids=ids.long(), attention_mask=mask).logits.softmax(-1).cpu()

    return run
