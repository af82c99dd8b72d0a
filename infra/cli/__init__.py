"""The `wakeline` command: a client of the gateway."""

import typer

from wakeline.cli.commands import (
    ask,
    assess,
    audit,
    cluster,
    export,
    github,
    hand_over,
    integrity,
    mcp,
    memory,
    oversight,
    run,
    setup,
    status,
    steering,
    time_travel,
)
from wakeline.launcher.garbage_collector import collect_less_often

app = typer.Typer(
    name="wakeline",
    help="A crew of coding agents: from a goal to a reviewed, tested branch.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for group in (
    run,
    ask,
    status,
    steering,
    oversight,
    hand_over,
    github,
    time_travel,
    audit,
    assess,
    memory,
    integrity,
    export,
    cluster,
    mcp,
    setup,
):
    app.add_typer(group.commands)


def main() -> None:
    collect_less_often()
    app(prog_name="wakeline")
