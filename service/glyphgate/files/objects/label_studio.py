"""Label Studio's JSON export, in which a task holds its data and each person's choices."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from glyphgate.files.columns import Column, ColumnError, ColumnFinder
from glyphgate.files.labels import TAXONOMY, chosen_labels, is_taxonomy, majority
from glyphgate.files.table import Unreadable, cell_text, listed

_Answers = dict[str, list[str]]
"""One person's choices, by the name of the question."""


def is_task(item: object, finder: ColumnFinder) -> TypeGuard[dict[str, Any]]:
    return (
        isinstance(item, dict)
        and isinstance(item.get("data"), dict)
        and not finder.text.candidates([key for key in item if key != "data"])
        and ("annotations" in item or not _has_own_label(item, finder))
    )


def _has_own_label(item: dict[str, Any], finder: ColumnFinder) -> bool:
    """A task has none beside its data, but another tool's row may."""
    keys = {*item} - {"data", "id"}
    paths = finder.label.wanted(list(keys))
    is_named = any(path.partition(".")[0] in keys for path in paths)
    return finder.labelled and (is_named or bool(finder.label.candidates(list(keys))))


def flatten_tasks(
    items: Sequence[tuple[str, object]], finder: ColumnFinder
) -> Iterator[tuple[str, object]]:
    """Each task as a plain object. A model's `predictions` are never labels."""
    tasks = [item for _, item in items if is_task(item, finder)]
    finder.enter("data")
    asked = list(dict.fromkeys(name for task in tasks for one in _answers(task) for name in one))
    finder.expect_own_file(list(tasks[0]["data"]), asked)
    questions = _questions(tasks, asked, finder.label) if finder.labelled else []
    if questions:
        finder.label.chosen = ",".join(questions)
        results = (one for task in tasks for done in _results(task) for one in done)
        if any(_name(one) in questions and is_taxonomy(one.get("value")) for one in results):
            finder.level_separator = finder.level_separator or TAXONOMY
    for place, item in items:
        yield place, _flatten(item, questions, finder) if is_task(item, finder) else item


def _questions(tasks: Sequence[dict[str, Any]], asked: list[str], label: Column) -> list[str]:
    """Which choices are the label, or its levels. Empty where the tasks' own data holds it."""
    if label.chosen is None:
        if len(asked) > 1:
            raise ColumnError(
                f"the choices {listed(asked)} could each be the label; choose one with "
                "--label-column, or several with commas if they are its levels"
            )
        return asked or ["label"] * any("annotations" in task for task in tasks)
    columns = [Column(label.role, (), name) for name in label.wanted(asked)]
    own = list(tasks[0]["data"])
    if not columns[0].candidates(asked) and (label.candidates(own) or columns[0].candidates(own)):
        return []
    return [asked[column.find(asked)] for column in columns]


def _flatten(task: dict[str, Any], questions: Sequence[str], finder: ColumnFinder) -> object:
    data = task["data"]
    if len(data) == 1 and not finder.text.wanted(()):  # the project chooses the key's name
        data = {"text": next(iter(data.values()))}
    flat: dict[str, object] = ({"id": task["id"]} if "id" in task else {}) | data
    for question in questions:
        given = [one.get(question, []) for one in _answers(task, finder.level_separator)]
        flat[question] = majority(given) if given else None
        if given and flat[question] is None:
            cause = "its annotations are tied; add one, or mark one as ground truth"
            return Unreadable(cell_text(data), cause)
    return flat


def _answers(task: dict[str, Any], level_separator: str = "") -> list[_Answers]:
    return [_choices(results, level_separator) for results in _results(task)]


def _results(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """Those of each annotation that counts."""
    done = [one for one in _objects(task.get("annotations")) if not one.get("was_cancelled")]
    best = [one for one in done if one.get("ground_truth")] or done
    return [_objects(one.get("result")) for one in best]


def _objects(value: object) -> list[dict[str, Any]]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def _name(result: dict[str, Any]) -> str:
    return cell_text(result.get("from_name", "label"))


def _choices(results: Sequence[dict[str, Any]], level_separator: str) -> _Answers:
    found: _Answers = {}
    for result in results:
        if (chosen := chosen_labels(result.get("value"), level_separator)) is not None:
            found.setdefault(_name(result), []).extend(chosen)
    return found
