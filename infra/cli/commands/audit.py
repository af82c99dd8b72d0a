"""Commands that query the log with SQL."""

from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json

commands = typer.Typer()


@commands.command()
def query(
    sql: Annotated[str, typer.Argument(help="One SELECT, or - to read it from stdin. Try: SHOW TABLES")],
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Run read-only SQL on the log."""
    from wakeline.cli.actions import audit

    execute(audit.query(sql, as_json=as_json, as_csv=as_csv))


@commands.command()
def rebuild(as_json: Json = False) -> None:
    """Make every view again from the store."""
    from wakeline.cli.actions import audit

    execute(audit.rebuild(as_json=as_json))
