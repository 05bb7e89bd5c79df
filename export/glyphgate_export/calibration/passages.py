"""Fits how reliable one passage must be to speak for a long text, on texts composed of dev rows."""

import math
import random
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import log_odds, logistic
from glyphgate.gate.lexicon.lexicon import Phrases
from glyphgate.gate.parameters import DOCUMENT_LENGTH, PassageBar
from glyphgate.text.sentences import as_sentence
from glyphgate.text.windows import FRAGMENT

EVERY_PASSAGE = PassageBar(review=0.0, accept=1.0)
"""Under it, a text's reading names its most reliable passage, however weak."""
_FEWEST_ROWS, _SHORT_ROW = 40, 50
# By whole sentences. Edges and fragments find some of those missed. docs/gate.md has the method.
_MISSED, _FALSE_ALARMS = 0.02, 0.02
# A long text has a few edges and many fragments, so they need these multiples of a sentence's odds.
# Lower ones find more remarks that lack a stop, and send more harmless texts to review.
_EDGE_ODDS, _FRAGMENT_ODDS = 2.0, 4.5


def compose(harmless: Sequence[str], length: int, chance: random.Random, harmful: str = "") -> str:
    rows: list[str] = []
    while sum(map(len, rows)) < length:
        rows.append(chance.choice(harmless)[:length])
    rows.insert(chance.randint(0, len(rows)), harmful)
    return "".join(as_sentence(row) for row in rows if row)


def fit_bar(
    harmless: Sequence[str],
    harmful: Sequence[str],
    documents: int,
    strongest: Callable[[list[str]], NDArray[np.float64]],
) -> PassageBar | None:
    """From rows that the gate accepts rightly, with the label and without. None if too few.

    `strongest` gives the reliability of each text's most reliable passage with the label.
    """
    if min(len(harmless), len(harmful)) < _FEWEST_ROWS:
        return None
    chance = random.Random(0)
    short = [text for text in harmful if len(text) < _SHORT_ROW]  # a long one is easy to find
    planted = chance.choices(short if len(short) >= _FEWEST_ROWS else harmful, k=documents)
    clean = strongest([compose(harmless, DOCUMENT_LENGTH, chance) for _ in planted])
    found = strongest([compose(harmless, DOCUMENT_LENGTH, chance, text) for text in planted])
    common, accept = np.quantile(clean, [1 - 4 * _FALSE_ALARMS, 1 - _FALSE_ALARMS]).clip(0.5, 0.999)
    # Four times the text has four times the alarms, so it needs the step between these two.
    growth = float(np.diff(log_odds(np.array([common, accept])))[0]) / math.log(4)
    review = min(float(np.quantile(found, _MISSED)), accept)
    edge, fragment = logistic(log_odds(np.array(review)) + np.log([_EDGE_ODDS, _FRAGMENT_ODDS]))
    return PassageBar(review=review, accept=accept, edge=edge, fragment=fragment, growth=growth)


def usual_passage(phrases: Phrases) -> dict[str, float]:
    """A `PassageBar`'s `typical` and `salience`, from what the lexicon finds in the dev rows."""
    per_character = (phrases.counts > 0) * phrases.norms**2 / np.maximum(phrases.lengths, 1)
    return {
        "typical": float(np.median(phrases.familiarity)),
        "salience": FRAGMENT * float(np.median(per_character)),
    }
