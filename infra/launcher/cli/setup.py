"""Commands for getting started."""

import typer

from wakeline.launcher.cli.options import execute

commands = typer.Typer()


@commands.command()
def init() -> None:
    """Write a commented config.toml, if there is none."""
    from wakeline.launcher.actions import setup

    execute(setup.init())


@commands.command()
def doctor() -> None:
    """Check the set-up, and say how to fix what is missing."""
    from wakeline.launcher.actions import setup

    execute(setup.doctor())


@commands.command()
def demo() -> None:
    """Run a sample session with a scripted model. It needs no key."""
    from wakeline.launcher.demo import command

    command.demo()
