"""Commands that go back to an earlier step."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import (
    At,
    Budget,
    EditMode,
    Gates,
    Json,
    Label,
    Model,
    MovedRepo,
    NewTest,
    Placement,
    Repeat,
    Repo,
    Sandbox,
    Session,
    Task,
    Yes,
    chosen,
)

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
    from wakeline.cli.actions import time_travel

    is_filtered = task is not None or agent is not None
    if request and (check or until or is_filtered):
        raise typer.BadParameter("--request goes with no option but --json")
    if check and is_filtered:
        raise typer.BadParameter("--check covers every task and agent")
    if request:
        execute(time_travel.request(session, request, as_json=as_json))
    if check:
        execute(time_travel.check(session, until, as_json=as_json))
    execute(time_travel.replay(session, until, task, agent, as_json=as_json))


@commands.command()
def checkout(
    session: Session,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    at: At,
    repo: MovedRepo = None,
    as_json: Json = False,
) -> None:
    """Write the files of an event's workspace, as they were after that event."""
    from wakeline.cli.actions import checkout

    execute(checkout.checkout(session, at, folder, repo, as_json=as_json))


@commands.command()
def fork(
    session: Session,
    at: At,
    message: Annotated[str | None, typer.Option("--message", "-m", metavar="TEXT", help="Tell the agents.")] = None,
    repo: MovedRepo = None,
    test: NewTest = None,
    model: Model = None,
    edit_mode: EditMode = None,
    sandbox: Placement = None,
    label: Label = None,
    gates: Gates = None,
    repeat: Repeat = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Start a new session from an event, with the conversations and files as they were."""
    from wakeline.cli.actions import run

    choices = chosen(
        model=model, edit_mode=edit_mode, sandbox=sandbox, gates=gates, repeat=repeat, budget=budget, yes=yes, repo=repo
    )
    execute(run.fork(session, choices | {"at": at, "message": message, "label": label, "test": test}, as_json=as_json))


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
    from wakeline.cli.actions import time_travel

    execute(time_travel.blame(place, repo, rev, as_json=as_json))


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
    from wakeline.cli.actions import time_travel

    execute(time_travel.bisect(session, test, task, sandbox, repo, every=every, as_json=as_json))
