"""Commands that look at and tend what Wakeline remembers."""

import typer

commands = typer.Typer()
