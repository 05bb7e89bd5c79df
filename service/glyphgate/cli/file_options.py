"""The flags that every command which reads a data file shares."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.flags import flag, spelt, takes
from glyphgate.files import FileOptions

_HELP = {
    "text_column": "The column that holds the text, if it has none of the usual names. Several, "
    "with commas, are joined into one text.",
    "label_column": "The column that holds the label, if it has none of the usual names. "
    "Several, with commas, hold its levels, or 0 and 1 for each label.",
    "encoding": "The files' encoding, such as gb18030, big5 or utf-16.",
    "no_header": "The first row is data. Columns are then numbers, from 1.",
    "label_names": "A file that names numbered labels: a name to a line, from 0.",
    "label_separator": "What stands between the labels in a cell that lists them.",
    "level_separator": "What stands between the levels of a label, such as / in 物流/太慢.",
    "delimiter": r"What stands between the cells of a line: any text, such as _!_ or \t.",
    "skip_bad_rows": "Go on without the rows that cannot be used, and report them.",
}
_OPTIONS = {
    name: typer.Option(spelt(name), help=meaning, rich_help_panel="Data files")
    for name, meaning in _HELP.items()
}
_FLAGS = [
    flag(one.name, one.type, one.default, _OPTIONS[one.name])
    for one in fields(FileOptions)
    if one.name in _OPTIONS
]

Map = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="OLD=NEW",
        help="Rename a label in the rows, the rules and an old bundle; repeatable. Labels with the "
        "same new name merge, and a branch moves with all that is below it.",
    ),
]
reads_files = takes("reading", FileOptions, _FLAGS)
"""Shows a command's parameter `reading: FileOptions` as a flag for each field."""


def also_read(*groups: object, bundles: Iterable[Path | None] = ()) -> list[Path]:
    """What a command reads beside its data: the paths in groups of flags, and bundles' files."""
    named = [one for group in groups for one in vars(group).values() if isinstance(one, Path)]
    inside = [one for bundle in filter(None, bundles) for one in bundle.glob("*")]
    return named + [one for one in inside if one.suffix != ".html"]  # a report may be renewed
