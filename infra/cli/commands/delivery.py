"""The commands that take a session's work to your repository, or to GitHub."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli import actions
from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import (
    Budget,
    Gates,
    Json,
    LatestSession,
    Model,
    Pr,
    Sandbox,
    Session,
    Yes,
    chosen,
)

commands = typer.Typer()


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
def pr(session: LatestSession = None, as_json: Json = False) -> None:
    """Push a session's branch, and open or update its draft pull request."""
    execute(actions.github.pull_request(session, as_json=as_json))


@commands.command()
def pull_feedback(
    session: LatestSession = None,
    pr: Pr = False,
    model: Model = None,
    sandbox: Sandbox = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Start a follow-up from a pull request's review comments and failed checks."""
    choices = chosen(model=model, sandbox=sandbox, gates=gates, budget=budget, yes=yes)
    execute(actions.github.pull_feedback(session, choices, pr=pr, as_json=as_json))


@commands.command()
def file_issue(
    session: Session,
    discovery: Annotated[str, typer.Argument(help="An id from `wakeline discoveries`.")],
    as_json: Json = False,
) -> None:
    """File a discovery as a GitHub issue, once."""
    execute(actions.github.file_issue(session, discovery, as_json=as_json))
