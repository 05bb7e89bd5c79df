"""The gate's promise, in plain words."""

import math

from glyphgate_export.calibration.bound import CONFIDENCE, rows_needed


def rounded_up(error: float) -> float:
    """To a tenth of a percent, so that the words never promise more than the bound."""
    return math.ceil(error * 1000) / 1000


def word_promise(
    promised: float | None, target: float, rows: int, held: int, accepted: float, long_rows: int
) -> str:
    """`accepted` is a share of the dev rows; `held` of them were kept out of the fit."""
    sentences = []
    if promised is None or promised > target:
        goal = "any promise" if promised is None else f"the target of {_percent(target)}"
        way_out = (
            f"A promise of {_percent(target)} is in reach from about {2 * rows_needed(target):,} "
            "rows with no error: add dev rows, or raise --target-error."
            if held < 2 * rows_needed(target)
            else "Train a better model, add dev rows, or raise --target-error."
        )
        sentences += [f"The dev data ({rows:,} rows) does not support {goal}.", way_out]
    if promised is None:
        return " ".join([*sentences, "The gate still marks doubtful answers, with no promise."])
    sentences += [
        f"With {CONFIDENCE:.0%} confidence, at most {_percent(promised)} of the answers that the "
        "gate accepts are wrong, on text like the dev data.",
        f"It accepts {accepted:.0%} of the {rows:,} dev rows; the bound rests on {held:,} that "
        "the fit did not see.",
        f"Long texts (over one window) were among them: {long_rows:,}."
        if long_rows
        else "No long text (over one window) was among them, so the promise does not cover those.",
    ]
    return " ".join(sentences)


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
