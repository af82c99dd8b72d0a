"""Commands that check the store, and erase a secret from it."""

from typing import Annotated

import typer

from wakeline.launcher.cli.options import Json, execute

commands = typer.Typer()


@commands.command()
def verify(
    anchor: Annotated[
        str | None, typer.Option(metavar="SEQ:HASH", help="What an earlier verify printed. The log must still hold it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain, and name the first altered or missing event."""
    from wakeline.launcher.actions import integrity

    execute(integrity.verify(anchor, as_json=as_json))


@commands.command()
def purge(
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Recorded with the purge.")] = "",
    as_json: Json = False,
) -> None:
    """Erase a leaked secret from the log. It is read from stdin, so that it stays out of your shell's history."""
    from wakeline.launcher.actions import integrity

    execute(integrity.purge(integrity.read_secret(), reason, as_json=as_json))
