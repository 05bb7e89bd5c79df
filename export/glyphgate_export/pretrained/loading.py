"""Loads a transformers model from a folder or the hub: its weights, and never its code."""

import os
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from glyphgate.errors import BundleError, SettingsError
from glyphgate.text.display import excerpt
from glyphgate.text.subwords import Subwords
from glyphgate.text.tokenizer import SpecialTokens
from glyphgate_export.pretrained.tokenizing import TOKENIZER_FILE, load_tokenizer, reading_capitals

CONFIG_FILE, ADAPTER_FILE = "config.json", "adapter_config.json"
# RoBERTa-wwm and MacBERT are of the type `bert`.
ARCHITECTURES = ("albert", "bert", "distilbert", "electra", "ernie", "roberta", "xlm-roberta")
MULTI_LABEL = "multi_label_classification"
_LONGEST_WINDOW = 512
# What a classifier's file may hold without any effect on its answers: the heads of pretraining,
# a pooler that RoBERTa's head does not read, and constant buffers.
_LEFTOVER = re.compile(
    r"^(cls\.(predictions|seq_relationship)|lm_head|predictions|sop_classifier|vocab_\w+"
    r"|(discriminator|generator)_\w+|(\w+\.)?pooler\.dense)\.|(position|token_type)_ids$"
)
_IN_ENCODER = re.compile(r"(^|\.)(embeddings|encoder|transformer)\.")
_BLOCK_NUMBER = re.compile(r"\.layer\.(\d+)\.")


@dataclass
class Pretrained:
    model: Any
    """A `…ForSequenceClassification` in fp32, on the CPU."""
    tokenizer: Any

    @property
    def labels(self) -> list[str]:
        names = self.model.config.id2label
        return [str(names[index]) for index in sorted(names)]

    @property
    def blocks(self) -> list[Any]:
        """The encoder's layers. ALBERT's share their weights, so it has one for each group."""
        base, kind = self.model.base_model, self.model.config.model_type
        if kind == "albert":
            return list(base.encoder.albert_layer_groups)
        return list((base.transformer if kind == "distilbert" else base.encoder).layer)

    @property
    def max_length(self) -> int:
        """The tokens of a window, special ones included."""
        config = self.model.config
        # RoBERTa counts positions from after its padding token's id.
        skipped = config.pad_token_id + 1 if config.model_type.endswith("roberta") else 0
        positions = config.max_position_embeddings - skipped
        return int(min(positions, self.tokenizer.model_max_length, _LONGEST_WINDOW))

    @property
    def tokenizer_definition(self) -> bytes:
        """The content of a `tokenizer.json`."""
        return str(self.tokenizer.backend_tokenizer.to_str()).encode()

    def subwords(self, normalization: int) -> Subwords:
        """The tokenizer as the server runs it."""
        found = self.tokenizer("a 中 1", return_special_tokens_mask=True)
        ids, added = found["input_ids"], found["special_tokens_mask"]
        first, end = added.index(0), len(added) - added[::-1].index(0)
        specials = SpecialTokens(tuple(ids[:first]), tuple(ids[end:]), self.tokenizer.unk_token_id)
        return Subwords(self.tokenizer_definition, specials, normalization)


def load_classifier(source: str | Path) -> Pretrained:
    """A model whose head is trained already."""
    pretrained, untrained, unused = _load(source)
    _refuse_unused(source, pretrained, unused)
    # A tagger's weights have the same names, but its head was trained on other inputs.
    others = [k for k in pretrained.model.config.architectures or [] if "ForTokenClass" in k]
    if untrained or others:
        cause = f"it has no {untrained[0]}" if untrained else f"it is a {others[0]}"
        raise BundleError(
            f"{source}: not a trained sequence classifier, as {cause}; "
            f"fine-tune it first with `glyphgate train DATA --from {source}`"
        )
    return pretrained


def load_encoder(
    source: str | Path, labels: Sequence[str], blocks: int | None = None, multi_label: bool = False
) -> Pretrained:
    """A model to fine-tune, cut to its first `blocks` layers. A head that it lacks, or that has
    another number of labels, starts from PyTorch's random numbers."""
    changes: dict[str, Any] = {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "problem_type": MULTI_LABEL if multi_label else None,
    }
    if blocks is not None:
        if not 1 <= blocks <= (layers := read_config(source).num_hidden_layers):
            raise SettingsError(f"--blocks: give 1 to {layers}, the layers that {source} has")
        changes["num_hidden_layers"] = blocks
    pretrained, untrained, unused = _load(source, ignore_mismatched_sizes=True, **changes)

    def is_cut(name: str) -> bool:
        return bool(blocks and (found := _BLOCK_NUMBER.search(name)) and int(found[1]) >= blocks)

    # Another task's head is meant to go.
    _refuse_unused(
        source, pretrained, [n for n in unused if _IN_ENCODER.search(n) and not is_cut(n)]
    )
    if lost := [name for name in untrained if "classifier" not in name and "pooler" not in name]:
        raise BundleError(f"{source}: its weights do not fit its {CONFIG_FILE}, from {lost[0]} on")
    pretrained.tokenizer = reading_capitals(_transformers(source), pretrained.tokenizer)
    return pretrained


def read_config(source: str | Path) -> Any:
    """Refuses an architecture that cannot be served, before any weights are fetched."""
    transformers = _transformers(source)
    if file_of(source, ADAPTER_FILE):
        raise BundleError(
            f"{source}: it is a LoRA or other PEFT adapter, and no whole model; merge it into its "
            "base model with peft's merge_and_unload(), call save_pretrained on the result and "
            "its tokenizer, and give that folder"
        )
    with _loading(source):
        config: dict[str, Any] = transformers.PretrainedConfig.get_config_dict(str(source))[0]
    if not config:
        raise BundleError(f"{source}: not a transformers model: it has no {CONFIG_FILE}")
    if (kind := config.get("model_type", "unnamed")) not in ARCHITECTURES:
        raise BundleError(
            f"{source}: the architecture {kind} is not supported; "
            f"use a model of one of these types: {', '.join(ARCHITECTURES)}"
        )
    with _loading(source):
        return transformers.AutoConfig.for_model(**config)


def file_of(source: str | Path, name: str) -> Path | None:
    """A file of the model's folder or repository, if it has one of that name."""
    transformers = _transformers(source)
    try:
        found = transformers.utils.cached_file(str(source), name)
    except (OSError, ValueError):
        return None
    return Path(found) if found else None


def _refuse_unused(source: str | Path, pretrained: Pretrained, unused: Sequence[str]) -> None:
    """transformers drops such weights with a log line, and then runs another model."""
    positions = getattr(pretrained.model.config, "position_embedding_type", None) or "absolute"
    causes = [f"its positions are {positions}"] * (positions != "absolute")
    if unused:
        rest = f" and {len(unused) - 5:,} more" if len(unused) > 5 else ""
        causes.append(f"it has the weights {excerpt(', '.join(unused[:5]), 400)}{rest}")
    if causes:
        raise BundleError(
            f"{source}: {', and '.join(causes)}, which {type(pretrained.model).__name__} does not "
            "use, so its answers would not be the model's; fine-tune a standard encoder with "
            "`glyphgate train DATA --from MODEL`"
        )


def _load(source: str | Path, **changes: Any) -> tuple[Pretrained, list[str], list[str]]:
    """With it come the names of the weights that the source lacks, and of those left unused."""
    read_config(source)
    transformers = _transformers(source)
    with _loading(source):
        tokenizer = load_tokenizer(transformers, source, file_of(source, TOKENIZER_FILE))
        model, found = transformers.AutoModelForSequenceClassification.from_pretrained(
            source,
            weights_only=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
            **changes,
        )
    if not tokenizer.is_fast:
        raise BundleError(
            f"{source}: the tokenizers library has no {type(tokenizer).__name__}, and a server "
            "runs no other; use a model that has a tokenizer.json"
        )
    # Without its files, transformers makes a tokenizer that knows only the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise BundleError(
            f"{source}: it has no tokenizer; call the tokenizer's save_pretrained on this folder"
        )
    if len(tokenizer) > model.config.vocab_size:
        raise BundleError(
            f"{source}: its tokenizer has {len(tokenizer):,} tokens and its model only "
            f"{model.config.vocab_size:,}; save the tokenizer that the model was trained with"
        )
    untrained = [*found["missing_keys"], *(entry[0] for entry in found["mismatched_keys"])]
    unused = [name for name in found["unexpected_keys"] if not _LEFTOVER.search(name)]
    return Pretrained(model.eval(), tokenizer), sorted(untrained), sorted(unused)


def _transformers(source: str | Path) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise SettingsError(
            f"{source}: loading a pretrained model needs transformers; in a clone, run "
            'pip install ".[pretrained]"'
        ) from error
    # Its table of missing weights alarms users; those that matter are errors here.
    transformers.logging.set_verbosity_error()
    # Otherwise it asks the hub to convert a model that has only .bin weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def _loading(source: str | Path) -> Iterator[None]:
    try:
        yield
    except pickle.UnpicklingError as error:
        raise BundleError(
            f"{source}: its .bin file is damaged, or holds more than tensors and could run code; "
            "save the model again with save_pretrained"
        ) from error
    except Exception as error:  # the hub's client and each file's reader raise their own kinds
        cause = " ".join(str(error).split())[:300]
        if Path(source).exists():
            raise BundleError(f"{source}: transformers cannot load it: {cause}") from error
        raise BundleError(
            f"{source}: no such folder, and the Hugging Face hub gave no model of that name "
            f"({cause}); check the name, set HF_ENDPOINT to a mirror, or download the model "
            "elsewhere and give its folder"
        ) from error
