"""Groups of flags that several commands share, each declared once."""

import functools
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import ByteSize
from pydantic.fields import FieldInfo

Function = Callable[..., None]


def takes(
    name: str, build: Callable[..., object], flags: Iterable[Parameter]
) -> Callable[[Function], Function]:
    """Shows a command's keyword parameter `name` as `flags`, and passes it `build(**values)`."""
    flags = [one.replace(kind=Parameter.KEYWORD_ONLY) for one in flags]

    def decorate(command: Function) -> Function:
        @functools.wraps(command)
        def run(*arguments: Any, **given: Any) -> None:
            group = build(**{one.name: given.pop(one.name, one.default) for one in flags})
            command(*arguments, **given, **{name: group})

        shown = [one for one in signature(command).parameters.values() if one.name != name] + flags
        run.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in shown}
        return run

    return decorate


def flag(name: str, kind: Any, default: object, option: object) -> Parameter:
    annotation = Annotated[kind, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def spelt(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def setting_flag(name: str, field: FieldInfo, panel: str) -> Parameter:
    """Values stay text until the settings check them, so a flag and its variable act alike."""
    kind: Any = list[str] if field.default == [] else bool if field.annotation is bool else str
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    option = typer.Option(
        help=f"{field.description} One of {', '.join(choices)}." if choices else field.description,
        show_default=_as_typed(field.default) if field.default not in (None, []) else False,
        rich_help_panel=panel,
    )
    return flag(name, kind | None, None, option)


def _as_typed(default: object) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    return default.human_readable() if isinstance(default, ByteSize) else str(default)


def only_given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [])}
