"""Commands that go back to an earlier step."""

import typer

commands = typer.Typer()
