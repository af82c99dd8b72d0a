"""Commands that only read."""

from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json, LatestSession

commands = typer.Typer()


@commands.command()
def sessions(limit: Annotated[int, typer.Option(min=1, metavar="N")] = 50, as_json: Json = False) -> None:
    """List sessions, newest first."""
    from wakeline.cli.actions import status as looking

    execute(looking.sessions(limit, as_json=as_json))


@commands.command()
def status(session: LatestSession = None, as_json: Json = False) -> None:
    """Show a session's tasks, cost, health and open gates."""
    from wakeline.cli.actions import status as looking

    execute(looking.status(session, as_json=as_json))


@commands.command()
def events(
    session: Annotated[str | None, typer.Argument(help="A session's id, or its start. Default: all.")] = None,
    after: Annotated[int, typer.Option(min=0, metavar="SEQ", help="Start after this event.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new events.")] = False,
    _json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print events as JSON Lines."""
    from wakeline.cli.actions import status as looking

    execute(looking.events(session, after, follow=follow))
