"""The names of an answer's columns in a table, whatever its format."""

from collections.abc import Collection, Sequence
from itertools import count

from glyphgate.errors import SettingsError
from glyphgate.files.table import free_name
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
COLUMNS = (*USUAL_COLUMNS, "branch", "scores", "escalated", "model_version", "rules_version")
RANKED_LABELS = 10
"""A table's `ranking` holds only the best, or a model of many labels would dwarf the texts."""


def usual_columns(level_separator: str) -> tuple[str, ...]:
    """Without levels, `branch` would only repeat the label."""
    return (*USUAL_COLUMNS, "branch") if level_separator else USUAL_COLUMNS


def checked_columns(columns: Sequence[str]) -> list[str]:
    unknown = [columns] if isinstance(columns, str) else sorted(set(columns) - set(COLUMNS))
    if unknown or not columns:
        raise SettingsError(
            f'the columns must be a list of some of {", ".join(COLUMNS)}, not "'
            f'{excerpt(", ".join(unknown))}"'
        )
    return list(dict.fromkeys(columns))


def free_names(columns: Sequence[str], taken: Collection[str]) -> list[str]:
    """A name that the table has gets a number, as in `source_2`.

    Beside earlier answers they all get the same one, so that the two sets cannot be confused.
    """
    folded = {normalize(name).strip() for name in taken}
    if "predicted_label" not in folded:
        return [free_name(name, folded) for name in columns]
    suffixes = (f"_{number}" for number in count(2))
    suffix = next(one for one in suffixes if folded.isdisjoint(name + one for name in columns))
    return [name + suffix for name in columns]
