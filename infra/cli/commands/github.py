"""The commands for pull requests and issues."""

from typing import Annotated

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import (
    Budget,
    Coder,
    Gates,
    Json,
    Kind,
    LatestSession,
    Model,
    Plan,
    Pr,
    Sandbox,
    Session,
    Yes,
    execute,
    request_fields,
)

commands = typer.Typer()


@commands.command()
def pr(session: LatestSession = None, as_json: Json = False) -> None:
    """Push a session's branch, and open or update its draft pull request."""
    execute(actions.github.pull_request(session, as_json=as_json))


@commands.command()
def pull_feedback(
    session: LatestSession = None,
    pr: Pr = False,
    plan: Plan = None,
    kind: Kind = None,
    model: Model = None,
    coder: Coder = None,
    sandbox: Sandbox = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Start a follow-up from a pull request's review comments and failed checks."""
    execute(actions.github.pull_feedback(session, request_fields(locals(), omit=["pr"]), pr=pr, as_json=as_json))


@commands.command()
def file_issue(
    session: Session,
    discovery: Annotated[str, typer.Argument(help="An id from `wakeline discoveries`.")],
    as_json: Json = False,
) -> None:
    """File a discovery as a GitHub issue, once."""
    execute(actions.github.file_issue(session, discovery, as_json=as_json))
