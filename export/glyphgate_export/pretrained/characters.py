"""What a pretrained model knows of single characters, for the lexicon and our own encoder."""

import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import Normalization

if TYPE_CHECKING:  # `glyphgate lexicon` does without torch
    from glyphgate_export.pretrained.loading import Pretrained

_WIDTH = 256


@dataclass(frozen=True)
class CharacterVectors:
    characters: str
    vectors: NDArray[np.float32]
    """A row of length 1 for each. The first columns are those that vary most."""


def character_vectors(
    loaded: "Pretrained", normalization: Normalization
) -> CharacterVectors | None:
    """Of the Chinese characters that are tokens of their own. A letter alone means nothing."""
    ids = {
        token: at
        for token, at in sorted(loaded.tokenizer.get_vocab().items(), key=lambda entry: entry[1])
        if len(token) == 1
        and unicodedata.name(token, "").startswith("CJK UNIFIED")
        and normalization.apply(token) == token
    }
    if len(ids) < 2:
        return None
    table = loaded.model.get_input_embeddings().weight.detach().numpy()[list(ids.values())]
    table = table - table.mean(axis=0)
    vectors = table @ np.linalg.eigh(table.T @ table)[1][:, ::-1][:, :_WIDTH]
    lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return CharacterVectors("".join(ids), (vectors / lengths).astype(np.float32))
