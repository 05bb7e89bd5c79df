"""Homophone augmentation: the slips that pinyin keyboards make."""

from collections import defaultdict

import numpy as np

from glyphgate.gate.rules.sounds import by_sound
from glyphgate.text.normalize import code_points
from glyphgate.text.tokenizer import TokenIds
from glyphgate.text.vocabulary import FIRST_CHARACTER, Vocabulary

CHARACTER_SHARE = 0.2


class HomophoneAugmenter:
    def __init__(self, vocabulary: Vocabulary, sample_share: float) -> None:
        self._sample_share = sample_share
        groups = defaultdict(list)
        if sample_share:
            sounds = by_sound(code_points(vocabulary.characters)).tolist()
            for token, sound in enumerate(sounds, start=FIRST_CHARACTER):
                groups[sound].append(token)
        self._homophones = {
            token: [other for other in group if other != token]
            for group in groups.values()
            for token in group
        }

    def __call__(self, ids: TokenIds, random: np.random.Generator) -> TokenIds:
        if random.random() >= self._sample_share:
            return ids
        swapped = ids.copy()
        for position in np.flatnonzero(random.random(len(ids)) < CHARACTER_SHARE):
            if others := self._homophones.get(int(ids[position])):
                swapped[position] = others[random.integers(len(others))]
        return swapped
