"""Label Studio's JSON export, in which a task holds its data and each person's choices."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from glyphgate.files.columns import Column, ColumnError, ColumnFinder
from glyphgate.files.labels import chosen_labels
from glyphgate.files.table import Unreadable, cell_text, listed

_Answers = dict[str, list[str]]
"""One person's choices, by the name of the question."""


def is_task(item: object, finder: ColumnFinder) -> TypeGuard[dict[str, Any]]:
    return (
        isinstance(item, dict)
        and isinstance(item.get("data"), dict)
        and not finder.text.candidates([key for key in item if key != "data"])
    )


def flatten_tasks(
    items: Sequence[tuple[str, object]], finder: ColumnFinder
) -> Iterator[tuple[str, object]]:
    """Each task as a plain object. A model's `predictions` are never labels."""
    tasks = [item for _, item in items if is_task(item, finder)]
    question = _question(tasks, finder.label) if finder.labelled else None
    if question is not None:
        finder.label.chosen = question
    for place, item in items:
        yield place, _flatten(item, question, finder) if is_task(item, finder) else item


def _question(tasks: Sequence[dict[str, Any]], label: Column) -> str | None:
    """Which choices are the labels. None where the tasks' own data is to be asked instead."""
    asked = list(dict.fromkeys(name for task in tasks for one in _answers(task) for name in one))
    if label.chosen is None:
        if len(asked) > 1:
            raise ColumnError(
                f"the choices {listed(asked)} could each be the label; choose one with "
                "--label-column"
            )
        exported = any("annotations" in task for task in tasks)
        return asked[0] if asked else "label" if exported else None
    if not label.candidates(asked) and label.candidates(list(tasks[0]["data"])):
        return None
    return asked[label.find(asked)]


def _flatten(task: dict[str, Any], question: str | None, finder: ColumnFinder) -> object:
    data = task["data"]
    if len(data) == 1 and finder.text.chosen is None:  # the project chooses the key's name
        data = {"text": next(iter(data.values()))}
    flat = ({"id": task["id"]} if "id" in task else {}) | data
    if question is None:
        return flat
    given = [one.get(question, []) for one in _answers(task)]
    if not given:
        return flat | {question: None}
    if (labels := _majority(given)) is None:
        cause = "its annotations are tied; add one, or mark one as ground truth"
        return Unreadable(cell_text(data), cause)
    return flat | {question: labels}


def _majority(given: list[list[str]]) -> list[str] | None:
    """None for a tie. Where people chose several labels, each label has a vote of its own."""
    if all(len(set(labels)) <= 1 for labels in given):
        (best, most), *others = Counter(tuple(labels[:1]) for labels in given).most_common(2)
        return None if others and others[0][1] == most else list(best)
    votes = Counter(label for labels in given for label in dict.fromkeys(labels))
    if len(given) / 2 in votes.values():
        return None
    chosen = [label for label, count in votes.items() if count > len(given) / 2]
    return chosen if chosen or given.count([]) > len(given) / 2 else None


def _answers(task: dict[str, Any]) -> list[_Answers]:
    annotations = task.get("annotations")
    done = [
        one
        for one in (annotations if isinstance(annotations, list) else [])
        if isinstance(one, dict) and not one.get("was_cancelled")
    ]
    best = [one for one in done if one.get("ground_truth")] or done
    return [_choices(one.get("result")) for one in best]


def _choices(results: object) -> _Answers:
    found: _Answers = {}
    for result in results if isinstance(results, list) else []:
        if isinstance(result, dict) and (chosen := chosen_labels(result.get("value"))) is not None:
            found.setdefault(cell_text(result.get("from_name", "label")), []).extend(chosen)
    return found
