"""The flags that `export` and `fit` share."""

from typing import Annotated

import typer

from glyphgate.gate.parameters import DEFAULT_TARGET_ERROR
from glyphgate_export.calibration.promise import DEFAULT_TOP_K

PANEL = "The promise"

TargetErrors = Annotated[
    list[str] | None,
    typer.Option(
        "--target-error",
        metavar="[LABEL=]SHARE",
        help="The share of accepted answers that may be wrong; repeat it for each label that "
        "needs its own.",
        show_default=f"{DEFAULT_TARGET_ERROR}",
        rich_help_panel=PANEL,
    ),
]
TopK = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Also promise how often the right label is among this many of the best.",
        show_default=f"{DEFAULT_TOP_K}",
        rich_help_panel=PANEL,
    ),
]
RequirePromise = Annotated[
    bool,
    typer.Option(
        "--require-promise",
        help="Fail unless the dev rows support every target.",
        rich_help_panel=PANEL,
    ),
]
AcceptWithoutPromise = Annotated[
    bool,
    typer.Option(
        "--accept-without-promise",
        help="If they support no promise, still accept sure answers; otherwise all go to review.",
        rich_help_panel=PANEL,
    ),
]
ExpertShare = Annotated[
    float | None,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="The largest share of the texts that the expert may read.",
        show_default="every doubtful one",
    ),
]
MultiLabel = Annotated[
    bool,
    typer.Option(
        "--multi-label", help="A text may have any number of labels, even if no row has several."
    ),
]
