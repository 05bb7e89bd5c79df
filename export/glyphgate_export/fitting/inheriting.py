"""The models of a predecessor, under the new names of their labels."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch

from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import LEXICON_FILE, Bundle
from glyphgate.bundle.task import Task
from glyphgate.files.output import replacing
from glyphgate.gate.lexicon.lexicon import prior_log_odds
from glyphgate.gate.lexicon.lexicon_file import POINTS, Entry, format_entries, read_entries
from glyphgate.text.normalize import Normalization
from glyphgate_export.calibration.lexicon import LOG_ODDS
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.exporting.helpers import copy_as_expert
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.fitting.predecessor import Predecessor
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


def inherited_lexicon(
    old: Predecessor, fresh: Path, task: Task, normalization: Normalization, out: Path
) -> Path:
    """The old lexicon, which may have learnt from far more texts, with the new labels of `fresh`.

    The weights of a merged label's parts add up. Where one part holds, each other one has a margin
    of about -1, which the bias makes up for.
    """
    before, path = old.bundle.manifest.labels, old.bundle.folder / LEXICON_FILE
    places = {label: at for at, label in enumerate(task.labels)}
    sources = old.label_map.sources(before)
    entries = [
        entry._replace(label=places[label])
        for entry in (read_entries(path, before, normalization) if path.exists() else ())
        if (label := old.label_map(before[entry.label])) in places
    ]
    described = {entry.phrase: entry for entry in entries if entry.salience}
    if not (described or old.knows(task)):  # the weights of format 1 have another scale
        return fresh
    margin = round((LOG_ODDS + prior_log_odds(task)) * POINTS)
    for label, parts in sources.items():
        if label in places and len(parts) > 1:
            entries.append(Entry("", places[label], (len(parts) - 1) * margin))
    added = list(read_entries(fresh, task.labels, normalization))
    descriptions = {entry.phrase: entry for entry in added if entry.salience}
    for entry in added:
        if task.labels[entry.label] not in sources:
            own = descriptions.get(entry.phrase, entry)
            kept = described.get(entry.phrase, own)
            topic = max(own.topic, kept.topic)  # a new label's words are no longer off topic
            entries.append(kept._replace(label=entry.label, weight=entry.weight, topic=topic))
    with replacing(out, "utf-8-sig") as stream:
        stream.write(format_entries(entries, task.labels, normalization))
    return out


def inherited_teacher(bundle: Bundle, label_map: LabelMap, copy: Path) -> Path:
    """For a map that merges nothing. Only a model whose labels it renames is copied."""
    labels = list(label_map.each(bundle.manifest.labels))
    if labels == bundle.manifest.labels:
        return bundle.folder
    shutil.rmtree(copy, ignore_errors=True)
    renamed = bundle.manifest.model_copy(update={"labels": labels})
    copy_as_expert(replace(bundle, manifest=renamed), copy, lambda step: None)
    return copy
