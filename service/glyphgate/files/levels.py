"""Labels with levels. Such a label is one string, with a separator between its levels."""

import re
from collections.abc import Collection, Sequence

from glyphgate.files.labels import LabelError
from glyphgate.files.table import Row
from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize

USUAL_SEPARATOR = "##"
"""PaddleNLP's. Unlike a slash or a dash, it is not found inside the name of one level."""
_HAS_LEVELS = re.compile(r"[^#]##[^#]")
_RATING = re.compile(r"[-+]?\d(\.\d+)?|[ynxtf是否有无对错√✓✔×✗✘-]|yes|no|true|false")


def starts_of(label: str, separator: str) -> list[str]:
    """The label cut after each of its levels. The last is the whole label."""
    levels = label.split(separator) if separator else [label]
    return [separator.join(levels[: at + 1]) for at in range(len(levels))]


def is_within(label: str, branch: str, separator: str) -> bool:
    return label == branch or (bool(separator) and label.startswith(branch + separator))


def are_names(columns: Sequence[Sequence[str]]) -> bool:
    """Whether columns hold a label's levels, and not a yes, a no or a rating for each aspect."""
    values = [{normalize(cell).strip() for cell in cells} - {""} for cells in columns]
    shared, either = values[0] & values[1], values[0] | values[1]
    on_one_scale = len(shared) > 1 and 2 * len(shared) >= len(either)
    return not on_one_scale and not all(map(_RATING.fullmatch, either))


def join_levels(levels: Sequence[tuple[str, ...] | None], separator: str) -> tuple[str, ...] | None:
    """From the labels in each level's column. Only the deepest may have several."""
    filled = [names for names in levels if names]
    if not filled:
        return levels[0]
    if not all(levels[: len(filled)]):
        raise LabelError("a level of the label is blank above one that is filled; fill it")
    if any(len(names) > 1 for names in filled[:-1]):
        raise LabelError(
            "the row has several parents, and its columns do not say which child is whose; list "
            f"whole labels in one column, such as a{separator}b"
        )
    if name := next((one for names in filled for one in names if separator in one), ""):
        raise LabelError(
            f'the level "{excerpt(name)}" holds "{excerpt(separator)}", which parts the levels; '
            "choose another --level-separator"
        )
    parents = [names[0] for names in filled[:-1]]
    return tuple(separator.join([*parents, name]) for name in filled[-1])


def settle_levels(rows: Sequence[Row], separator: str, kept: Collection[str]) -> str:
    """Gives the separator that the labels use, if any, and leaves each label in its plain form.

    A label that another of its row implies is dropped, unless it is among `kept`.
    """
    labels = {label for row in rows for label in row.labels or ()}
    if not separator and not any(map(_HAS_LEVELS.search, labels)):
        return ""
    separator = separator or USUAL_SEPARATOR
    paths = {label: _path(label, separator) for label in labels}
    for row in rows:
        if not row.labels:
            continue
        if gap := next((one for one in row.labels if not all(paths[one])), ""):
            row.problem = row.problem or f'the label "{excerpt(gap)}" has a blank level; fill it'
        own = dict.fromkeys(separator.join(paths[label]) for label in row.labels)
        row.labels = tuple(
            label
            for label in own
            if label in kept or not any(one.startswith(label + separator) for one in own)
        )
    return separator


def _path(label: str, separator: str) -> list[str]:
    levels = [level.strip() for level in label.split(separator)]
    while len(levels) > 1 and not levels[-1]:  # as a formula joins a label that stops early
        levels.pop()
    return levels
