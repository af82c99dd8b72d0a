"""Commands that move sessions between homes and tools."""

import typer

commands = typer.Typer()
