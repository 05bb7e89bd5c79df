"""`glyphgate review`"""

from pathlib import Path
from typing import Annotated

import typer


def review(
    journals: Annotated[
        list[Path],
        typer.Argument(help="Folders of serve --journal, or their files."),
    ],
    out: Annotated[Path, typer.Option(help="A .xlsx or .csv file, or .json for Label Studio.")],
    model_name: Annotated[
        str | None, typer.Option(help="Whose answers, if there are several models'.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The most texts to label.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace --out even if it holds labels.")
    ] = False,
) -> None:
    """Turn journals into a queue for reviewers: a uniform sample, then doubtful texts."""
    from glyphgate.review.queue import Queue
    from glyphgate.review.sheets import review_sheet, writer_for

    write = writer_for(out, journals, force)
    write(review_sheet(queue := Queue(journals, model_name, limit)))
    totals = queue.totals
    print(
        f"Wrote {out}: {totals.to_label:,} texts to label, {totals.audits:,} of them audits, and "
        f"{totals.labelled:,} that feedback has labelled. {totals.dev:,} are dev rows, "
        "the uniform sample that --audit-share draws. Fill in the labels from the top, and then "
        f"send them with: glyphgate feedback {out} --server HOST:PORT"
    )
