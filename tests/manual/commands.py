"""The table of commands, from their help texts."""

from typer.main import get_command

from tests.manual.markdown import table
from wakeline.cli import app


def all_commands():
    rows = [(_usage(name, command), command.help) for name, command in get_command(app).commands.items()]
    return table(("Command", "What it does"), rows)


def _usage(name, command):
    if subcommands := getattr(command, "commands", None):
        return f"`{name} {'|'.join(subcommands)}`"
    shown = [each for each in command.params if each.required or each.param_type_name == "argument"]
    return f"`{' '.join([name, *map(_with_value, shown)])}`"


def _with_value(parameter):
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    return f"{parameter.opts[0]} {value}"
