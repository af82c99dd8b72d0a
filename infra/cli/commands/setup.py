"""Commands for getting started."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute

commands = typer.Typer()


@commands.command()
def init(
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write this repository's wakeline.toml, with the commands found in it."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="With --repo, replace the commands in a wakeline.toml that exists.")
    ] = False,
) -> None:
    """Write a commented config.toml, if there is none."""
    if force and repo is None:
        raise typer.BadParameter("it needs --repo", param_hint="--force")
    from wakeline.cli.actions import setup

    execute(setup.init() if repo is None else setup.init_repo(repo, force=force))


@commands.command()
def doctor(
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also run this repository's set-up, services and tests in the sandbox."),
    ] = None,
    models: Annotated[
        bool, typer.Option("--models", help="Also make one tiny tool call to each configured model, which is billed.")
    ] = False,
) -> None:
    """Check the set-up, and say how to fix what is missing."""
    from wakeline.cli.actions import setup

    execute(setup.doctor(repo, call_models=models))


@commands.command()
def consumer(
    name: Annotated[str, typer.Argument(help="Letters, digits, `-` and `_`. The position is kept under this name.")],
    delete: Annotated[bool, typer.Option("--delete", help="Forget the consumer and its position.")] = False,
) -> None:
    """Set up a durable consumer of the events for your own program, and print its read-only credentials."""
    from wakeline.cli.actions import consumer

    execute(consumer.consumer(name, delete=delete))


@commands.command()
def demo() -> None:
    """Run a sample session with a scripted model. It needs no key."""
    from wakeline.cli.demo import command

    command.demo()
