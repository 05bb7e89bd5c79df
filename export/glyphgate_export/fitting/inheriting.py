"""The models of a predecessor, under the new names of their labels."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch

from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import Bundle
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.exporting.helpers import copy_as_expert
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.model.encoder import Encoder


def inherited_encoder(bundle: Path, label_map: LabelMap) -> Checkpoint:
    """A merged label starts from the mean of its parts' weights."""
    old = load_source(bundle)
    sources, weights = label_map.sources(old.labels), old.encoder.state_dict()
    for name, tensor in weights.items():
        if ".classifier." in name:
            weights[name] = torch.stack([tensor[rows].mean(0) for rows in sources.values()])
    encoder = Encoder(old.encoder.config.model_copy(update={"label_count": len(sources)}))
    encoder.load_state_dict(weights)
    return replace(old, encoder=encoder.eval(), labels=list(sources))


def inherited_teacher(bundle: Bundle, label_map: LabelMap, copy: Path) -> Path:
    """For a map that merges nothing. Only a model whose labels it renames is copied."""
    labels = list(label_map.each(bundle.manifest.labels))
    if labels == bundle.manifest.labels:
        return bundle.folder
    shutil.rmtree(copy, ignore_errors=True)
    renamed = bundle.manifest.model_copy(update={"labels": labels})
    copy_as_expert(replace(bundle, manifest=renamed), copy, lambda step: None)
    return copy
