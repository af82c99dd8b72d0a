"""The flags and help texts of the `token` commands."""

from typing import Annotated, Literal

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import Json, execute

commands = typer.Typer()
token_commands = typer.Typer(help="Give people and programs their own tokens for the gateway.", no_args_is_help=True)
commands.add_typer(token_commands, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The log records what the token does under this name.")]


@token_commands.command()
def create(
    name: Name,
    scope: Annotated[
        Literal["read", "steer", "admin"],
        typer.Option(help="read looks. steer also starts and approves. admin also has exports, files and tokens."),
    ],
) -> None:
    """Make a token, and print it this once."""
    execute(actions.tokens.create(name, scope))


@token_commands.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the tokens' names and scopes."""
    execute(actions.tokens.list_tokens(as_json=as_json))


@token_commands.command()
def revoke(name: Name) -> None:
    """End a token at once, with its browsers and its open feeds."""
    execute(actions.tokens.revoke(name))
