"""The options of the commands that run a model in their own process."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from glyphgate.cli.flags import Function, only_given, setting_flag, spelt, takes
from glyphgate.settings import Settings

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, typer.Option(help="Also write a web page to this file.")]
Model = Annotated[
    Path | None,
    typer.Option(help="A bundle's folder; by default the example.", rich_help_panel="Model"),
]
Aggregation = Annotated[
    str,
    typer.Option(
        help="How to combine a long text's windows: mean or any:LABEL.", rich_help_panel="Model"
    ),
]
USUAL_SETTINGS = "rules", "attention_threshold", "device", "threads", "early_exit", "expert"
_UNPARSED = "literal_error", "int_parsing", "float_parsing"


def runs_model(*names: str) -> Callable[[Function], Function]:
    """Shows a command's parameter `settings: Settings` as a flag for each of these fields."""
    flags = [setting_flag(name, Settings.model_fields[name], "Model") for name in names]
    return takes("settings", _settings, flags)


def _settings(**values: object) -> Settings:
    """A value of the wrong kind is a usage error, as it is for the flags that Typer parses."""
    try:
        return Settings(**only_given(**values))
    except ValidationError as error:
        if (found := error.errors()[0])["type"] not in _UNPARSED:
            raise
        raise typer.BadParameter(found["msg"], param_hint=spelt(str(found["loc"][0]))) from error
