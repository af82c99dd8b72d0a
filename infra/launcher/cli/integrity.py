"""Commands that check the store, and erase a secret from it."""

import typer

commands = typer.Typer()
