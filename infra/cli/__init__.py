"""The `wakeline` command: a client of the gateway.

- `commands/` declares the flags and the help. It imports only Typer, so that `--help` is quick.
- `actions/` does the work, through the gateway that `connection.py` finds or starts.
- `terminal/` prints, `chat/` is the full-screen interface, and `demo/` is `wakeline demo`.

What needs this machine's checkouts, sandboxes or workers goes through `launcher/this_machine.py`.
"""

# ruff: noqa: E402
import sys
from typing import Annotated

sys.dont_write_bytecode = False  # uv compiles nothing, so PYTHONDONTWRITEBYTECODE would slow every start.

import typer

from wakeline.cli.commands import (
    evaluation,
    github,
    hand_over,
    memory,
    queue,
    run,
    sessions,
    setup,
    store,
    time_travel,
    tokens,
)
from wakeline.launcher.process import tune_process

app = typer.Typer(
    name="wakeline",
    help="A crew of coding agents: from a goal to a reviewed, tested branch.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for group in (run, queue, evaluation, sessions, hand_over, github, time_travel, memory, store, tokens, setup):
    app.add_typer(group.commands)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"wakeline {version('wakeline')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    tune_process()
    app(prog_name="wakeline")
