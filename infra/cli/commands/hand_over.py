"""Commands that put a session's work in a person's hands."""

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
    LatestSession,
    Model,
    MovedRepo,
    NewTest,
    Repeat,
    Sandbox,
    Session,
    Task,
    Yes,
    chosen,
)

commands = typer.Typer()


@commands.command()
def diff(
    session: LatestSession = None,
    task: Task = None,
    repo: MovedRepo = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the files, with counts of lines.")] = False,
    as_json: Json = False,
) -> None:
    """Show the work so far. Piped, it is a patch for `git apply`."""
    from wakeline.cli.actions import hand_over

    execute(hand_over.diff(session, task, repo, stat=stat, as_json=as_json))


@commands.command()
def branch(session: Session, task: Task = None, repo: MovedRepo = None, as_json: Json = False) -> None:
    """Put a session's work on a branch as it stands, also after you gave up. No model is called."""
    from wakeline.cli.actions import hand_over

    execute(hand_over.branch(session, task, repo, as_json=as_json))


@commands.command()
def sync(
    session: Session,
    onto: Annotated[str, typer.Option(metavar="REF", help="The new base: a branch, tag or commit.")],
    repo: MovedRepo = None,
    test: NewTest = None,
    model: Model = None,
    edit_mode: EditMode = None,
    sandbox: Sandbox = None,
    gates: Gates = None,
    repeat: Repeat = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Merge a finished session's work onto a base that has moved, check it, and deliver a new branch."""
    from wakeline.cli.actions import run

    choices = chosen(
        model=model, edit_mode=edit_mode, sandbox=sandbox, gates=gates, repeat=repeat, budget=budget, yes=yes, repo=repo
    )
    execute(run.sync(session, choices | {"onto": onto, "test": test}, as_json=as_json))


@commands.command()
def sign(
    session: Session,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the session's repository.")] = None,
    as_json: Json = False,
) -> None:
    """Sign the commits of a delivered branch with your git config. It may ask for a passphrase."""
    from wakeline.cli.actions import hand_over

    execute(hand_over.sign(session, repo, as_json=as_json))


@commands.command()
def shell(
    session: Session,
    at: At,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this, and exit with its code.")
    ] = None,
    sandbox: Sandbox = None,
    repo: MovedRepo = None,
) -> None:
    """Open a shell in the sandbox of an event's workspace, with its set-up and services."""
    from wakeline.cli.actions import hand_over

    execute(hand_over.shell(session, at, command or (), sandbox, repo))
