"""A pretrained model's tokenizer: the one that it was trained with, and able to read capitals."""

import json
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Tokenizer

TOKENIZER_FILE = "tokenizer.json"
_CAPITALS = "QQ APP VIP iPhone"


def load_tokenizer(transformers: Any, source: str | Path, definition: Path | None) -> Any:
    """`definition` is the source's own `tokenizer.json`, if it has one."""
    rebuilt = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if not definition:
        if len(rebuilt) > len(rebuilt.all_special_ids):
            return rebuilt
        # Chinese ALBERTs and RoBERTas come with BERT's vocab.txt in place of their own kind.
        return transformers.BertTokenizer.from_pretrained(source)
    # transformers rebuilds a tokenizer from its class, and drops most of what the file says.
    own = Tokenizer.from_file(str(definition))
    if own.post_processor is None and rebuilt.is_fast:
        own.post_processor = rebuilt.backend_tokenizer.post_processor
    return _wrapped(transformers, own, rebuilt)


def reading_capitals(transformers: Any, tokenizer: Any) -> Any:
    """Lower-cases first if the vocabulary knows Latin letters only in lower case.

    bert-base-chinese is such a model, and its own tokenizer turns QQ and iPhone into `[UNK]`.
    """

    def unknown(text: str) -> int:
        return int(tokenizer(text)["input_ids"].count(tokenizer.unk_token_id))

    if unknown(_CAPITALS) <= unknown(_CAPITALS.lower()):
        return tokenizer
    own, normalizers = (
        Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()),
        tokenizers.normalizers,
    )
    own.normalizer = normalizers.Sequence(
        [*filter(None, [own.normalizer]), normalizers.Lowercase()]
    )
    return _wrapped(transformers, own, tokenizer)


def _wrapped(transformers: Any, own: Tokenizer, like: Any) -> Any:
    """In the one class that saves and loads a definition as it is."""
    specials = dict(like.special_tokens_map)
    if unknown := json.loads(own.to_str())["model"].get("unk_token"):
        specials["unk_token"] = unknown
    known = {role: name for role, name in specials.items() if own.token_to_id(name) is not None}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, model_max_length=like.model_max_length, **known
    )
