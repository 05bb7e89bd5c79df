"""What every command adds to Typer: a check for repeated flags, and help without Python types."""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup

from glyphgate.errors import SettingsError
from glyphgate.text.display import excerpt


def _plain(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
        elif parameter.param_type_name == "option" and parameter.metavar is None:
            parameter.metavar = "VALUE"
        if parameter.param_type_name == "argument":
            parameter.display_type_rich = lambda ctx: None
    return parameters


def _refuse_lost_value(option: Any, values: list[Any]) -> None:
    """The values are not quoted, since one may be a key."""
    flag = option.opts[0]
    if not option.multiple and len(set(values)) > 1:
        if option.is_flag:
            raise SettingsError(f"give {flag} or {option.secondary_opts[0]}, not both")
        raise SettingsError(f"{flag} takes one value, and was given several; keep only one")
    if "=" in (option.metavar or ""):  # such as LABEL=WEIGHT, which takes one for each label
        given: dict[str, str] = {}
        for name, _, value in (one.rpartition("=") for one in values):
            if given.setdefault(name, value) != value:
                subject = f' for "{excerpt(name)}"' if name else ""
                raise SettingsError(f"{flag} was given several values{subject}; keep only one")


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _plain(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The parser keeps only a flag's last value, so a copy that keeps all parses first."""
        options: list[Any] = [one for one in self.params if one.param_type_name == "option"]
        collecting = copy(self)
        collecting.params = list(map(copy, options))
        for option in collecting.params:
            option.multiple = True
        values, _, _ = collecting.make_parser(ctx).parse_args(list(args))
        for option in options:
            _refuse_lost_value(option, values.get(option.name, []))
        return super().parse_args(ctx, args)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _plain(super().get_params(ctx))
