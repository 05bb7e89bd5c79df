"""The options that every command which reads a data file shares."""

from typing import Annotated

import typer

_PANEL = "Data files"

TextColumn = Annotated[
    str | None,
    typer.Option(
        "--text-column",
        help="The column that holds the text, if it has none of the usual names.",
        rich_help_panel=_PANEL,
    ),
]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        "--label-column",
        help="The column that holds the label, if it has none of the usual names.",
        rich_help_panel=_PANEL,
    ),
]
Encoding = Annotated[
    str,
    typer.Option(
        "--encoding",
        help="The files' encoding, such as gb18030, big5 or utf-16.",
        rich_help_panel=_PANEL,
    ),
]
