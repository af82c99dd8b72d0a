"""The command that serves editors and other agents."""

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Budget, Yes

commands = typer.Typer()


@commands.command()
def mcp(budget: Budget = None, yes: Yes = False) -> None:
    """Serve MCP on stdio: start sessions, read status, search memory and query the log."""
    from wakeline.cli.actions import mcp_server

    execute(mcp_server.serve({"budget_usd": budget, "auto_approve": yes}))
