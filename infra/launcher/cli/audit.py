"""Commands that query the log with SQL."""

import typer

commands = typer.Typer()
