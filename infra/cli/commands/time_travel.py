"""The commands that look at a session's earlier steps."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import At, Json, MovedRepo, Repo, Sandbox, Session, Task, execute

commands = typer.Typer()


@commands.command()
def replay(
    session: Session,
    until: Annotated[int | None, typer.Option(min=1, metavar="SEQ", help="Stop after this event.")] = None,
    task: Task = None,
    agent: Annotated[str | None, typer.Option(metavar="ID", help="One agent, such as T1.coder.")] = None,
    request: Annotated[
        int | None, typer.Option(min=1, metavar="SEQ", help="Print the exact request that a model saw at this step.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Name where today's decisions first part from it.")] = False,
    as_json: Json = False,
) -> None:
    """Show a session's timeline. Calls no model and runs no command."""
    is_filtered = task is not None or agent is not None
    if request and (check or until or is_filtered):
        raise typer.BadParameter("--request goes with no option but --json")
    if check and is_filtered:
        raise typer.BadParameter("--check covers every task and agent")
    if request:
        execute(actions.time_travel.request(session, request, as_json=as_json))
    if check:
        execute(actions.time_travel.check(session, until, as_json=as_json))
    execute(actions.time_travel.replay(session, until, task, agent, as_json=as_json))


@commands.command()
def checkout(
    session: Session,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    at: At,
    repo: MovedRepo = None,
    as_json: Json = False,
) -> None:
    """Write the files of an event's workspace, as they were after that event."""
    execute(actions.time_travel.checkout(session, at, folder, repo, as_json=as_json))


@commands.command()
def blame(
    place: Annotated[str, typer.Argument(metavar="FILE:LINE", help="A committed line. FILE is relative to --repo.")],
    repo: Repo = Path(),
    rev: Annotated[
        str | None, typer.Option(metavar="REF", help="Default: HEAD, then the newest delivered branch.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the step that wrote a line, with its reasoning, reviews and approvals."""
    execute(actions.time_travel.blame(place, repo, rev, as_json=as_json))


@commands.command()
def bisect(
    session: Session,
    test: Annotated[str, typer.Option(metavar="CMD", help="A command that passes on the base.")],
    task: Task = None,
    every: Annotated[bool, typer.Option("--every", help="Try every snapshot in order, and do not halve.")] = False,
    sandbox: Sandbox = None,
    repo: MovedRepo = None,
    as_json: Json = False,
) -> None:
    """Find the step that broke a command, by running it on snapshots in the sandbox."""
    execute(actions.time_travel.bisect(session, test, task, sandbox, repo, every=every, as_json=as_json))
