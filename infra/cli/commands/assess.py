"""The command that runs the guardian's signals on recorded runs."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json

commands = typer.Typer()


@commands.command()
def assess(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="ATIF files, plain or gzipped.")],
    as_json: Json = False,
) -> None:
    """Flag loops, tampering and false claims in any agent's runs."""
    from wakeline.cli.actions import assess

    execute(assess.assess(files, as_json=as_json))
