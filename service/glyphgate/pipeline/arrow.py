"""Texts from an Arrow array, and answers as an Arrow record batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glyphgate.batching.group import parts_of
from glyphgate.batching.offload import ahead
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.gate.decisions import NO_REVIEW, REASONS, SOURCES
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.columns import RANKED_LABELS, checked_columns
from glyphgate.text.ragged import Indexes

_SLICE_ROWS = 16_384
_PARTS_AHEAD = 3  # the device runs these while another is prepared or judged
_RANKED = pa.struct({"label": pa.string(), "probability": pa.float32()})
_TYPES = {
    "reliability": pa.float32(),
    "confidence": pa.float32(),
    "needs_review": pa.bool_(),
    "escalated": pa.bool_(),
    "predicted_labels": pa.list_(pa.string()),
    "ranking": pa.list_(_RANKED),
    "scores": pa.map_(pa.string(), pa.float32()),
}
# Older Hive and Impala store text as bytes, and pandas gives a column of nulls no type.
_TEXT_TYPES = (
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.null()),
)


class _Part(NamedTuple):
    texts: Sequence[str]
    errors: dict[int, GlyphgateError]
    """Of the rows that hold no text. Each stands in `texts` as an empty one."""


def answer_schema(columns: Sequence[str]) -> pa.Schema:
    return pa.schema({name: _TYPES.get(name, pa.string()) for name in checked_columns(columns)})


def holds_text(kind: pa.DataType) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXT_TYPES


def answer_array(
    array: pa.Array | pa.ChunkedArray,
    columns: Sequence[str],
    start: Callable[[Sequence[str]], Future[list[Answers]]],
) -> pa.RecordBatch:
    """`start` gets the texts a part at a time, and only once where a slice repeats a text."""
    if not isinstance(array, pa.Array | pa.ChunkedArray) or not holds_text(array.type):
        found = getattr(array, "type", type(array).__name__)
        raise InvalidInput(f"the texts must be an Arrow array of strings, not of {found}")
    schema, positions = answer_schema(columns), np.zeros(len(array), np.intp)

    def parts() -> Iterator[_Part]:
        before = 0
        for first in range(0, len(array), _SLICE_ROWS):
            raw = array.slice(first, _SLICE_ROWS).cast(pa.large_binary())
            distinct = raw.unique()
            own = positions[first : first + len(raw)]
            own[:] = pc.index_in(raw, distinct)
            own += before
            before += len(distinct)
            yield from _parts(distinct)

    batches = [
        _in_order(rungs, schema, part.errors)
        for part, rungs in ahead(lambda part: start(part.texts), parts(), _PARTS_AHEAD)
    ]
    return pa.concat_batches(batches or [pa.RecordBatch.from_pylist([], schema)]).take(positions)


def _in_order(
    rungs: list[Answers], schema: pa.Schema, errors: dict[int, GlyphgateError]
) -> pa.RecordBatch:
    """Each text's row from the rung where it left. `errors` are of empty texts, which fail."""
    places, before = np.zeros(len(rungs[0].readings), np.intp), 0
    for answers in rungs:
        readings = answers.readings
        rows = np.append(answers.decisions.leaving, np.fromiter(readings.errors, np.intp))
        places[readings.owners[rows]] = rows + before
        before += len(readings)
    first = rungs[0].readings
    first.errors |= {int(places[owner]): error for owner, error in errors.items()}
    batches = [arrow_answers(answers, schema) for answers in rungs]
    return pa.concat_batches(batches).take(places[: len(first) - len(first.unmarked)])


def _parts(raw: pa.Array) -> Iterator[_Part]:
    nulls = np.flatnonzero(raw.is_null()).tolist()
    errors: dict[int, GlyphgateError] = dict.fromkeys(nulls, InvalidInput("the text is null"))
    raw = raw.fill_null(b"")
    try:
        texts = raw.cast(pa.large_string()).to_numpy(zero_copy_only=False).tolist()
    except pa.ArrowInvalid:  # Parquet does not check its strings
        texts = [""] * len(raw)
        for row, text in enumerate(raw.to_pylist()):
            try:
                texts[row] = text.decode()
            except UnicodeError:
                errors[row] = InvalidInput("the text is not UTF-8")
    end = 0
    for part in parts_of(texts):
        rows = range(end, end := end + len(part))
        yield _Part(part, {row - rows.start: errors[row] for row in errors if row in rows})


def arrow_answers(answers: Answers, schema: pa.Schema) -> pa.RecordBatch:
    """A row that failed needs review, and is null in every other column but `error`."""
    model, decisions, count = answers.model, answers.decisions, len(answers.readings)
    task, names = model.task, pa.array(model.task.labels, pa.string())
    errors, reasons = answers.readings.errors, decisions.reasons
    failed = np.zeros(count, np.bool_)
    failed[list(errors)] = True
    mask, kept = pa.array(failed), ~failed

    def pick(values: Any, positions: Indexes) -> pa.Array:
        return pa.array(values).take(pa.array(positions, mask=failed | (positions < 0)))

    def sparse(values: Mapping[int, object]) -> pa.Array:
        positions = np.zeros(count, np.intp)
        positions[list(values)] = np.arange(1, len(values) + 1)
        return pa.array([None, *map(str, values.values())], pa.string()).take(positions)

    # Parquet cannot store a null list that has items, so the rows that failed get none.
    def offsets(lengths: Indexes | int) -> pa.Array:
        return pa.array(np.append(0, (kept * lengths).cumsum()), pa.int32())

    def label_lists() -> pa.Array:
        members = task.members(decisions.labels) & kept[:, None]
        rows, labels = members.nonzero()
        ordered = names.take(labels[np.lexsort([-decisions.order[rows, labels], rows])])
        return pa.ListArray.from_arrays(offsets(members.sum(axis=1)), ordered, mask=mask)

    def ranking() -> pa.Array:
        labels, values = (column[kept].ravel() for column in decisions.ranking(RANKED_LABELS))
        items = [names.take(labels), pa.array(values, pa.float32())]
        ranked = pa.StructArray.from_arrays(items, fields=list(_RANKED))
        return pa.ListArray.from_arrays(offsets(min(len(names), RANKED_LABELS)), ranked, mask=mask)

    def scores() -> pa.Array:
        keys = names.take(np.tile(np.arange(len(names)), kept.sum()))
        values = pa.array(decisions.probabilities[kept].ravel(), pa.float32())
        return pa.MapArray.from_arrays(offsets(len(names)), keys, values, mask=mask)

    def branches() -> pa.Array:
        tops = np.where(reasons == NO_REVIEW, task.top(decisions.labels, decisions.order), -1)
        if not (found := decisions.branches):
            return pick(names, tops)
        given = found.given & decisions.needs_review
        return pick(
            [*task.labels, *found.names], np.where(given, found.positions + len(names), tops)
        )

    columns: dict[str, Callable[[], pa.Array]] = {
        "predicted_label": lambda: pick(names, task.top(decisions.labels, decisions.order)),
        "reliability": lambda: pa.array(decisions.reliability, pa.float32(), mask=failed),
        "needs_review": lambda: pa.array(decisions.needs_review | failed),
        "source": lambda: pick([source.name.lower() for source in SOURCES], decisions.steps),
        "rule_id": lambda: sparse({at: one[0] for at, one in decisions.rules.items() if kept[at]}),
        "model_label": lambda: pick(
            names, task.top(decisions.model_labels, decisions.probabilities)
        ),
        "error": lambda: sparse(errors),
        "confidence": lambda: pa.array(decisions.confidence, pa.float32(), mask=failed),
        "predicted_labels": label_lists,
        "review_reason": lambda: pick(
            [reason.name.lower() for reason in REASONS], np.where(reasons == NO_REVIEW, -1, reasons)
        ),
        "ranking": ranking,
        "branch": branches,
        "scores": scores,
        "escalated": lambda: pa.array(np.full(count, decisions.escalated), mask=failed),
        "model_version": lambda: pick([model.version], np.zeros(count, np.intp)),
        "rules_version": lambda: pick(
            pa.array([model.rules_version or None], pa.string()), np.zeros(count, np.intp)
        ),
    }
    return pa.record_batch([columns[name]() for name in schema.names], schema=schema)
