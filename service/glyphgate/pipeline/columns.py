"""The names of an answer's columns in a table, whatever its format."""

from collections.abc import Iterable, Sequence
from itertools import count

from glyphgate.errors import SettingsError
from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

USUAL_COLUMNS = (
    "predicted_label",
    "reliability",
    "needs_review",
    "source",
    "rule_id",
    "model_label",
    "error",
    "confidence",
    "predicted_labels",
    "review_reason",
    "ranking",
)
COLUMNS = (*USUAL_COLUMNS, "scores", "escalated", "model_version", "rules_version")
RANKED_LABELS = 10
"""A table's `ranking` holds only the best, or a model of many labels would dwarf the texts."""


def checked_columns(columns: Sequence[str]) -> list[str]:
    unknown = [columns] if isinstance(columns, str) else sorted(set(columns) - set(COLUMNS))
    if unknown or not columns:
        raise SettingsError(
            f'the columns must be a list of some of {", ".join(COLUMNS)}, not "'
            f'{excerpt(", ".join(unknown))}"'
        )
    return list(dict.fromkeys(columns))


def free_names(columns: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Where a table already has one of the names, they all get a number, as in `source_2`."""
    folded = {normalize(name).strip() for name in taken}
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    suffix = next(one for one in suffixes if folded.isdisjoint(name + one for name in columns))
    return [name + suffix for name in columns]
