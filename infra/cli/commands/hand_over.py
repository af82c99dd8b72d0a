"""The commands that give you a session's work."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import At, Json, LatestSession, MovedRepo, Sandbox, Session, Task, execute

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
    execute(actions.hand_over.diff(session, task, repo, stat=stat, as_json=as_json))


@commands.command()
def branch(session: Session, task: Task = None, repo: MovedRepo = None, as_json: Json = False) -> None:
    """Put a session's work on a branch as it stands, also after you gave up. No model is called."""
    execute(actions.hand_over.branch(session, task, repo, as_json=as_json))


@commands.command()
def sign(
    session: Session,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the session's repository.")] = None,
    as_json: Json = False,
) -> None:
    """Sign the commits of a delivered branch with your git config. It may ask for a passphrase."""
    execute(actions.hand_over.sign(session, repo, as_json=as_json))


@commands.command()
def fetch(
    session: Session,
    repo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the repository that was sent, or else this folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Bring the branch of a session that ran elsewhere into your repository."""
    execute(actions.upload.fetch(session, repo, as_json=as_json))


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
    execute(actions.hand_over.shell(session, at, command or (), sandbox, repo))
