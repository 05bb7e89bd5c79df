"""No flag of any command drops an earlier value."""

import pytest
from typer.main import get_command

from glyphgate.cli.help import Command
from glyphgate.cli.main import app
from glyphgate.errors import SettingsError


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


COMMANDS = {command.name: command for command in commands(get_command(app))}


def parse(command, *arguments):
    """The flags' values, though others that the command needs are missing."""
    return command.make_context(command.name, list(arguments), resilient_parsing=True).params


def test_the_commands_of_export_and_the_server_are_among_them():
    assert {"classify", "serve", "export", "train", "fit", "check"} <= set(COMMANDS)
    assert all(isinstance(command, Command) for command in COMMANDS.values())


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_repeated_flag_keeps_both_values_or_is_refused(command):
    for option in (one for one in command.params if one.param_type_name == "option"):
        flag = option.opts[0]
        if option.multiple:
            assert list(map(str, parse(command, flag, "a=1", flag, "b=2")[option.name])) == [
                "a=1",
                "b=2",
            ]
        elif not option.is_flag:
            with pytest.raises(SettingsError, match=f"^{flag} takes one value[^12]*$"):
                parse(command, flag, "1", f"{flag}=2")
        for opposite in option.secondary_opts:
            with pytest.raises(SettingsError, match=f"{flag} or {opposite}, not both"):
                parse(command, opposite, flag)


@pytest.mark.parametrize(
    ("name", "flag", "values"),
    [
        ("export", "--target-error", ["0.03", "0.05"]),
        ("fit", "--target-error", ["spam=0.01", "0.03", "spam=0.05"]),
        ("train", "--class-weight", ["spam=2", "spam=3"]),
    ],
)
def test_a_flag_that_repeats_for_each_label_takes_one_value_for_each(name, flag, values):
    parse(COMMANDS[name], *(f"{flag}={value}" for value in values[:-1]))
    with pytest.raises(SettingsError, match=f"{flag} was given several values"):
        parse(COMMANDS[name], *(f"{flag}={value}" for value in values))


def test_nothing_is_lost_by_one_value_twice_or_by_texts_that_look_like_flags():
    found = parse(COMMANDS["classify"], "--json", "--json", "--gate=off", "--gate", "off")
    assert (found["as_json"], found["gate"]) == (True, "off")
    texts = ["--out", "a", "--out", "b"]
    assert list(parse(COMMANDS["classify"], "--", *texts)["texts"]) == texts
