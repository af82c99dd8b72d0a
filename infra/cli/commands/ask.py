"""Commands that take a person's own words."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import (
    Budget,
    Gates,
    Json,
    Model,
    MovedRepo,
    NewTest,
    Placement,
    Profile,
    Repo,
    Session,
    Test,
    Uncommitted,
    Yes,
    chosen,
)

commands = typer.Typer()


@commands.command()
def ask(
    text: Annotated[str, typer.Argument(help="A change, a question about the code, `status` or `resume`.")],
    repo: Repo = Path(),
    intent: Annotated[
        Literal["code", "research", "status", "resume"] | None, typer.Option(help="Skip the routing.")
    ] = None,
    include_uncommitted: Uncommitted = False,
    test: Test = None,
    profile: Profile = None,
    model: Model = None,
    sandbox: Placement = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Route free text to code, research, status or resume."""
    from wakeline.cli.actions import ask as asking

    order = {
        "text": text,
        "repo": str(repo.resolve()),
        "intent": intent,
        "test": test,
        "include_uncommitted": include_uncommitted,
    }
    choices = chosen(profile=profile, model=model, sandbox=sandbox, gates=gates, budget=budget, yes=yes)
    execute(asking.ask(order | choices, as_json=as_json))


@commands.command("follow-up")
def follow_up(
    session: Session,
    text: Annotated[str, typer.Argument(help="What should change next.")],
    repo: MovedRepo = None,
    test: NewTest = None,
    profile: Profile = None,
    model: Model = None,
    sandbox: Placement = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Ask more of a session that has ended, on the same branch."""
    from wakeline.cli.actions import ask as asking

    choices = chosen(profile=profile, model=model, sandbox=sandbox, gates=gates, budget=budget, yes=yes, repo=repo)
    execute(asking.follow_up(session, choices | {"message": text, "test": test}, as_json=as_json))


@commands.command()
def profile(
    session: Session, name: Annotated[str, typer.Argument(help="The profile to take up.")], as_json: Json = False
) -> None:
    """Swap the profile of a running session."""
    from wakeline.cli.actions import ask as asking

    execute(asking.change_profile(session, name, as_json=as_json))


@commands.command()
def chat(
    repo: Repo = Path(),
    test: Test = None,
    profile: Profile = None,
    model: Model = None,
    sandbox: Placement = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
) -> None:
    """Work with several sessions at once, in the terminal."""
    from wakeline.cli.chat import command

    choices = chosen(profile=profile, model=model, sandbox=sandbox, gates=gates, budget=budget, yes=yes)
    execute(command.chat(str(repo.resolve()), test, choices))
