"""Commands that work with GitHub."""

from typing import Annotated

import typer

from wakeline.launcher.cli.options import Json, Session, execute
from wakeline.launcher.cli.working import Budget, Gates, Model, Pr, Sandbox, Yes, chosen

commands = typer.Typer()


@commands.command()
def pr(session: Session = None, as_json: Json = False) -> None:
    """Push a session's branch, and open or update its draft pull request."""
    from wakeline.launcher.actions import github

    execute(github.pull_request(session, as_json=as_json))


@commands.command()
def pull_feedback(
    session: Session = None,
    pr: Pr = False,
    model: Model = None,
    sandbox: Sandbox = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Start a follow-up from a pull request's review comments and failed checks."""
    from wakeline.launcher.actions import feedback

    execute(feedback.pull(session, chosen(model, None, sandbox, gates, None, budget, yes), pr=pr, as_json=as_json))


@commands.command()
def file_issue(
    session: Annotated[str, typer.Argument(help="A session's id, or its start.")],
    discovery: Annotated[str, typer.Argument(help="An id from `wakeline discoveries`.")],
    as_json: Json = False,
) -> None:
    """File a discovery as a GitHub issue, once."""
    from wakeline.launcher.actions import github

    execute(github.file_issue(session, discovery, as_json=as_json))
