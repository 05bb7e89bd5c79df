"""Homophone augmentation: the slips that pinyin keyboards make."""

from collections import defaultdict

import numpy as np

from glyphgate.text.pinyin import readings
from glyphgate.text.tokenizer import TokenIds
from glyphgate.text.vocabulary import FIRST_CHARACTER, Vocabulary

CHARACTER_SHARE = 0.2


class HomophoneAugmenter:
    def __init__(self, vocabulary: Vocabulary, sample_share: float) -> None:
        self._sample_share = sample_share
        by_sound = defaultdict(list)
        for token, character in enumerate(vocabulary.characters, start=FIRST_CHARACTER):
            if sample_share and readings(character):
                by_sound[readings(character)[0]].append(token)
        self._homophones = {
            token: [other for other in group if other != token]
            for group in by_sound.values()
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
