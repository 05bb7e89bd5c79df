"""Where a model can come from: `train`'s folder, a bundle, transformers, or a bare `state_dict`."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, load_file

from glyphgate.bundle.loading import MANIFEST_FILE, Bundle, read_manifest
from glyphgate.errors import BundleError, DataError, SettingsError
from glyphgate.text.vocabulary import FIRST_CHARACTER
from glyphgate_export.checkpoint import BEST_FILE, Checkpoint
from glyphgate_export.exporting.bundle_source import BundleSource
from glyphgate_export.exporting.encoder_source import EncoderSource
from glyphgate_export.exporting.source import Source
from glyphgate_export.folders import recover
from glyphgate_export.graphs.weights import FP16_FILE
from glyphgate_export.model.config import EncoderConfig
from glyphgate_export.model.encoder import Encoder
from glyphgate_export.pretrained.loading import ADAPTER_FILE, CONFIG_FILE, read_config
from glyphgate_export.training.record import read_record

_SHORTEST_WINDOW = 8


def open_source(
    path: Path,
    labels: list[str] | None = None,
    max_length: int | None = None,
    task_labels: Callable[[], Collection[str]] = tuple,
    multi_label: bool = False,
) -> Source:
    """Whichever kind of model a folder holds, or the hub has under that name."""
    recover(path)
    source: Source
    if (path / MANIFEST_FILE).exists() and (pretrained := read_manifest(path).pretrained):
        source = BundleSource(Bundle.open(path), pretrained)
        if labels and labels != source.task.labels:
            raise SettingsError("--labels: a bundle keeps its labels; export the model again")
    elif _is_from_transformers(path):
        read_config(path)  # without transformers, this says how to install it
        from glyphgate_export.pretrained.source import open_classifier

        source = open_classifier(path, read_record(path), labels, task_labels, multi_label)
    else:
        return encoder_source(load_source(path), max_length)
    if max_length and not _SHORTEST_WINDOW <= max_length <= source.max_length:
        raise SettingsError(
            f"--max-length: give {_SHORTEST_WINDOW} to {source.max_length}; the window of a "
            "pretrained model can only be made shorter"
        )
    source.max_length = max_length or source.max_length
    return source


def encoder_source(checkpoint: Checkpoint, max_length: int | None) -> Source:
    return EncoderSource(with_longer_window(checkpoint, max_length) if max_length else checkpoint)


def load_source(path: Path) -> Checkpoint:
    """Our own encoder."""
    recover(path)
    if (path / BEST_FILE).exists():
        return Checkpoint.load(path)
    if (path / MANIFEST_FILE).exists():
        bundle = Bundle.open(path)
        if bundle.manifest.pretrained:
            raise BundleError(f"{path}: it holds a pretrained model, and this needs our encoder")
        kept = {"encoder", "vocabulary", "normalization", "labels", "training"}
        header = bundle.manifest.model_dump(include=kept)
        return Checkpoint.assemble(load(bundle.read(FP16_FILE)), header, path)
    if path.is_file():
        raise BundleError(
            f"{path}: give the folder that `glyphgate train` wrote, or for a bare state_dict "
            "export with --vocabulary and --labels"
        )
    cause = f"it has neither {BEST_FILE} nor {MANIFEST_FILE}" if path.exists() else "no such folder"
    raise BundleError(f"{path}: not a checkpoint or a bundle: {cause}")


def load_state_dict(
    path: Path, vocabulary: Path, labels: list[str], options: dict[str, Any]
) -> Checkpoint:
    """The encoder's size is read from the tensors; `options` says what they cannot."""
    try:
        # Normalization drops line breaks, so none is a token and any layout of the file will do.
        characters = vocabulary.read_text(encoding="utf-8-sig").replace("\n", "")
    except UnicodeError as error:
        raise DataError(f"{vocabulary}: not UTF-8 text; save it as UTF-8") from error
    if len(set(labels)) != len(labels) or not all(labels):
        raise DataError("--labels: give each label once, in the classifier's order")
    try:
        weights = _read_tensors(path)
        inner, width = weights["blocks.0.query.weight"].shape
        shape = {
            "vocabulary_size": FIRST_CHARACTER + len(characters),
            "label_count": len(labels),
            "width": width,
            "head_size": inner // options.get("heads", EncoderConfig.model_fields["heads"].default),
            "feed_forward": len(weights["blocks.0.expand.weight"]),
            "lstm_size": weights["embedding.context.weight"].shape[1] // 2,
            "blocks": sum(name.endswith(".query.weight") for name in weights),
        }
    except OSError:
        raise
    except Exception as error:  # unpickling can raise anything
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise BundleError(f"{path}: not the state_dict of a glyphgate encoder ({cause})") from error
    if "embedding.narrowing" in weights:
        shape["lstm_input"] = weights["embedding.narrowing"].shape[-1]
    if "embedding.positions" in weights:
        shape |= {"positions": "learnt", "max_length": len(weights["embedding.positions"])}
    header = {"encoder": shape | options, "vocabulary": characters, "labels": labels}
    return Checkpoint.assemble(weights, header | {"training": {}}, path)


def with_longer_window(checkpoint: Checkpoint, max_length: int) -> Checkpoint:
    config = checkpoint.encoder.config
    if max_length < config.position_count:
        raise DataError(f"--max-length: not below the trained length, {config.position_count}")
    encoder = Encoder(config.interpolated(max_length))
    encoder.load_state_dict(checkpoint.encoder.state_dict())
    return replace(checkpoint, encoder=encoder.eval())


def _is_from_transformers(path: Path) -> bool:
    if path.exists():
        is_ours = (path / BEST_FILE).exists() or (path / MANIFEST_FILE).exists()
        return any((path / name).exists() for name in (CONFIG_FILE, ADAPTER_FILE)) and not is_ours
    # A slip in `runs/topics` is not sent to the hub, as `runs` is here.
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix())) and not path.parent.exists()


def _read_tensors(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    # PyTorch 1.12 cannot refuse the code that a pickle may hold.
    is_guarded = "weights_only" in inspect.signature(torch.load).parameters
    guard: dict[str, Any] = {"weights_only": True} if is_guarded else {}
    return dict(torch.load(path, map_location="cpu", **guard))
