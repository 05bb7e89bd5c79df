"""The model that a run starts from: a fresh one, or a trained one fitted to new rows."""

from typing import Any, cast

import torch

from glyphgate.errors import TrainingError
from glyphgate.text.normalize import LATEST
from glyphgate.text.vocabulary import Vocabulary
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.model.config import PRESETS, EncoderConfig
from glyphgate_export.model.encoder import Encoder, Exit
from glyphgate_export.pretrained.characters import CharacterVectors
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.objective import start_at_base_rates
from glyphgate_export.training.options import DEFAULT_PRESET, Preset, TrainingOptions

# What trained weights can live with, unlike another width, depth or kind of position.
ADJUSTABLE = {"max_length", "dropout", "attention_temperature", "attention_window"}
_PRIMED_SPREAD = 0.06


def starting_model(
    corpus: Corpus, options: TrainingOptions, init: Checkpoint | None, characters: str = ""
) -> Checkpoint:
    """Its vocabulary has `characters`, beside those of the rows."""
    known = init.vocabulary if init else Vocabulary(normalization=LATEST)
    known = Vocabulary(known.characters, options.normalization or known.normalization)
    vocabulary = known.extended(row.text for row in corpus.learnt).extended([characters], 1)
    labels = corpus.labels
    if init:
        shape = _adjusted(init.encoder.config, options)
    else:
        shape = {**PRESETS[options.preset or DEFAULT_PRESET], **options.encoder}
    sizes = {
        "vocabulary_size": len(vocabulary),
        "label_count": len(labels),
        "multi_label": corpus.task.multi_label,
    }
    torch.manual_seed(options.seed)
    model = Checkpoint(Encoder(EncoderConfig.model_validate(shape | sizes)), vocabulary, labels)
    for block in model.encoder.exits.values():
        start_at_base_rates(cast(Exit, block).classifier, corpus)
    if init:
        _carry_over(init, model)
    return model


def primed_model(corpus: Corpus, options: TrainingOptions, known: CharacterVectors) -> Checkpoint:
    """A fresh encoder whose vocabulary and embedding start from a pretrained model's."""
    model = starting_model(corpus, options, None, known.characters)
    table = model.encoder.embedding.characters.weight
    vectors = torch.from_numpy(known.vectors[:, : table.shape[1]])
    ids = torch.from_numpy(model.vocabulary.encode_text(known.characters)).long()
    with torch.no_grad():
        table[ids, : vectors.shape[1]] = _PRIMED_SPREAD * vectors / vectors.std()
    return model


def nearest_preset(config: EncoderConfig) -> Preset:
    return cast(Preset, min(PRESETS, key=lambda name: abs(PRESETS[name]["width"] - config.width)))


def _adjusted(config: EncoderConfig, options: TrainingOptions) -> dict[str, Any]:
    fixed = config.model_dump(exclude=ADJUSTABLE) | {"preset": nearest_preset(config)}
    for name, value in {**options.encoder, "preset": options.preset}.items():
        if name in fixed and value not in (None, fixed[name]):
            raise TrainingError(
                f"--{name} {value}: the model of --init has {fixed[name]}, and its weights fit "
                f"no other; leave out --{name} or --init"
            )
    shape = config.model_dump() | options.encoder
    longer = shape["max_length"] > config.position_count
    return shape | {"interpolated_from": config.position_count if longer else None}


def _carry_over(old: Checkpoint, new: Checkpoint) -> None:
    """New characters and labels keep their fresh rows. All else is copied."""
    shared = [label for label in new.labels if label in old.labels]
    old_rows, new_rows = ([model.labels.index(label) for label in shared] for model in (old, new))
    trained = old.encoder.state_dict()
    for name, tensor in new.encoder.state_dict().items():
        if ".classifier." in name:
            tensor[new_rows] = trained[name][old_rows]
        else:
            rows = min(len(tensor), len(trained[name]))
            tensor[:rows] = trained[name][:rows]
