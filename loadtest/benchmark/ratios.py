"""The goals that set one row against another. One whose rows were not measured is left out."""

from loadtest.benchmark.results import (
    BERT,
    EMPTY_BATCH,
    EMPTY_UNARY,
    FULL_DEPTH,
    GLYPHGATE,
    PLAIN,
    TRITON_EMPTY,
    Results,
)
from loadtest.benchmark.workload import CALLERS

MOST = CALLERS[-1]
# Our server, the other one, its callers, and how many times its texts a second we aim for.
THROUGHPUT = (
    (GLYPHGATE, "Triton, fp32", MOST, 5),
    (GLYPHGATE, "Triton, int8", MOST, 2),
    (GLYPHGATE, "MLServer, fp32", MOST, None),
    (GLYPHGATE, "MLServer, int8", MOST, None),
    (GLYPHGATE, FULL_DEPTH, MOST, 2.5),
    (FULL_DEPTH, "Triton, int8", MOST, None),
    (GLYPHGATE, PLAIN, 1, 2.5),
    (EMPTY_UNARY, TRITON_EMPTY, MOST, 1),
)


def note_ratios(results: Results) -> None:
    for name, other_name, callers, goal in THROUGHPUT:
        ours, other = results.row(name, MOST), results.row(other_name, callers)
        if ours and other:
            _note(results, f"Texts/s, {name} over {other_name}", ours.rate / other.rate, goal)
    for other_name in ("Triton, fp32", "Triton, int8"):
        ours, other = results.row(GLYPHGATE, MOST), results.row(other_name, MOST)
        if ours and other:
            _note(results, f"p99, {other_name} over {GLYPHGATE}", other.p99_ms / ours.p99_ms, 1)
    ours, bert = results.row(GLYPHGATE, 1), results.row(BERT, 1)
    if ours and bert:
        what = f"p50 of one text, {BERT} over {GLYPHGATE}"
        _note(results, what, bert.p50_ms / ours.p50_ms, 10)
    for row in results.rows:
        if row.server == EMPTY_BATCH:
            what = f"Texts/s, {EMPTY_BATCH}"
            results.note(what, f"{row.rate:,.0f}", "≥ 10,000", row.rate >= 10_000)


def _note(results: Results, what: str, ratio: float, goal: float | None) -> None:
    if goal is None:
        results.note(what, f"{ratio:.2f}×")
    else:
        results.note(what, f"{ratio:.2f}×", f"≥ {goal:g}×", ratio >= goal)
