"""Keys inside other keys, named with dots, as in `intent.name` or `responses.label.0.value`."""

import re
from collections.abc import Iterator, Mapping, Sequence

from glyphgate.files.labels import LabelError, majority
from glyphgate.files.table import cell_text

MISSING = object()
_UNFINISHED = ("discarded", "draft")  # Argilla keeps such answers beside the submitted ones
_DEEPEST = 6


def steps_of(path: str) -> list[str]:
    return re.sub(r"\[(\d+)\]", r".\1", path).split(".")


def reach(value: object, steps: Sequence[str]) -> object:
    """None where the way ends in a blank, and `MISSING` where it names a key that is not there.

    A list is entered by a position, or else each of its items is.
    """
    if not steps:
        return value
    if isinstance(value, list) and steps[0].isdecimal():
        return reach(value[int(steps[0])], steps[1:]) if int(steps[0]) < len(value) else None
    if value in (None, [], {}):
        return None
    if isinstance(value, list):
        items = [one for one in value if reach(one, ["status"]) not in _UNFINISHED]
        found = [one for item in items if (one := reach(item, steps)) is not MISSING]
        return found or (MISSING if items else None)
    for end in range(len(steps), 0, -1) if isinstance(value, dict) else ():
        if isinstance(value, dict) and (key := ".".join(steps[:end])) in value:
            return reach(value[key], steps[end:])
    return MISSING


def holds_votes(path: str) -> bool:
    """Argilla lists each annotator's answer, which must not pass for a row's several labels."""
    steps = steps_of(path)
    return len(steps) > 1 and "responses" in steps and not any(map(str.isdecimal, steps))


def count_votes(item: Mapping[str, object], path: str) -> object:
    answers, states = item[path], item.get(f"{path}.status")
    if not isinstance(answers, list) or any(isinstance(one, dict) for one in answers):
        return answers
    if isinstance(states, list):
        pairs = zip(answers, states, strict=False)
        answers = [one for one, state in pairs if state not in _UNFINISHED]
    given = [one if isinstance(one, list) else [one] for one in answers if one is not None]
    if given and (labels := majority([list(map(cell_text, one)) for one in given])) is None:
        raise LabelError("its annotations are tied; add one")
    return labels if given else None


def leaves(value: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The names of the nested keys that hold values."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    elif len(path) > 1:
        yield ".".join(path)


def lists_of_objects(
    value: object, path: tuple[str, ...] = ()
) -> Iterator[tuple[str, list[dict[str, object]]]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield ".".join(path), value
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        for key, inner in value.items():
            yield from lists_of_objects(inner, (*path, key))
