"""The command that serves editors and other agents."""

import typer

from wakeline.launcher.cli.execution import execute
from wakeline.launcher.cli.options import (
    Budget,
    Yes,
)

commands = typer.Typer()


@commands.command()
def mcp(budget: Budget = None, yes: Yes = False) -> None:
    """Serve MCP on stdio: start sessions, read status, search memory and query the log."""
    from wakeline.launcher.actions import mcp_server

    execute(mcp_server.serve({"budget_usd": budget, "auto_approve": yes}))
