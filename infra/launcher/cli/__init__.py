"""The commands and their flags. Each imports what it does from `actions` only when it runs, so `--help` is quick."""

import typer

from wakeline.launcher.cli import (
    asking,
    assess,
    audit,
    cluster,
    github,
    hand_over,
    integrity,
    looking,
    mcp,
    memory,
    moving,
    oversight,
    setup,
    steering,
    time_travel,
    working,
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
    working,
    asking,
    looking,
    steering,
    oversight,
    hand_over,
    github,
    time_travel,
    audit,
    assess,
    memory,
    integrity,
    moving,
    cluster,
    mcp,
    setup,
):
    app.add_typer(group.commands)


def main() -> None:
    collect_less_often()
    app(prog_name="wakeline")
