"""The first step of the gate: from a caller's texts to the views that the rungs read."""

from collections.abc import Collection, Sequence

import numpy as np

from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.reading import NO_ROWS, Readings
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.marks import own_words
from glyphgate.text.normalize import Normalization, TextBatch


def length_error(text: str) -> InvalidInput | None:
    if len(text) <= MAX_CHARACTERS:
        return None
    return InvalidInput(
        f"the text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}"
    )


def checked_texts(
    originals: Sequence[str], normalization: Normalization
) -> tuple[TextBatch, dict[int, GlyphgateError]]:
    """The normalized texts, and by row why some cannot be used."""
    errors: dict[int, GlyphgateError] = {}
    if max(map(len, originals), default=0) > MAX_CHARACTERS:
        errors = {row: e for row, text in enumerate(originals) if (e := length_error(text))}
        originals = ["" if row in errors else text for row, text in enumerate(originals)]
    texts = TextBatch(originals, normalization)
    for row in texts.blank_rows():
        cause = "the text is empty, or only spaces and invisible characters"
        errors.setdefault(row, InvalidInput(cause))
    return texts, errors


def views_of(
    originals: Sequence[str],
    normalization: Normalization,
    lexicon: Lexicon,
    usual_marks: Collection[str] | None,
    any_label: int | None = None,
) -> Readings:
    """A text with marks that are not usual is also read without them. With None, none is."""
    texts, errors = checked_texts(originals, normalization)
    owners, unmarked, wordless = np.arange(len(texts)), NO_ROWS, NO_ROWS
    if usual_marks is not None and (marked := own_words(texts.originals, usual_marks)):
        worded = {
            row: words
            for row, words in marked.items()
            if any(map(str.isalnum, normalization.apply(words)))
        }
        owners = np.sort(np.append(owners, np.fromiter(worded, np.intp)))
        unmarked = owners.searchsorted(list(worded)) + 1
        wordless = owners.searchsorted(sorted(marked.keys() - worded))
        errors = {int(owners.searchsorted(row)): error for row, error in errors.items()}
        views = list(map(texts.originals.__getitem__, owners.tolist()))
        for row, words in zip(unmarked.tolist(), worded.values(), strict=True):
            views[row] = words
        texts = TextBatch(views, normalization)
    phrases = lexicon.find(texts.points)
    return Readings(texts, phrases, owners, errors, any_label, unmarked, wordless)
