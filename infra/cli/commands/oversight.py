"""Commands that steer a coder and settle what it discovers. None of them calls a model."""

from enum import StrEnum
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json, LatestSession, Session

commands = typer.Typer()


class Kind(StrEnum):
    prioritize = "prioritize"
    stop = "stop"
    refocus = "refocus"
    add_constraint = "add_constraint"
    inject_tool_call = "inject_tool_call"


@commands.command()
def steer(
    session: Session,
    kind: Annotated[Kind, typer.Argument(metavar="KIND", help=f"One of {', '.join(Kind)}.")],
    text: str,
    *,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Needed when several tasks are unfinished.")] = None,
    run: Annotated[str | None, typer.Option(metavar="CMD", help="For inject_tool_call: a shell command.")] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="For inject_tool_call: a tool, such as Read.")
    ] = None,
    given: Annotated[str | None, typer.Option("--input", metavar="JSON", help="That tool's arguments.")] = None,
    as_json: Json = False,
) -> None:
    """Steer a task's coder before its next model call."""
    from wakeline.cli.actions import oversight

    execute(oversight.steer(session, kind, text, task, oversight.CallFlags(run, tool, given), as_json=as_json))


@commands.command()
def discoveries(session: LatestSession = None, as_json: Json = False) -> None:
    """List what a session's coders have found outside their tasks."""
    from wakeline.cli.actions import oversight

    execute(oversight.discoveries(session, as_json=as_json))


@commands.command()
def accept(
    session: Session, discovery: Annotated[str, typer.Argument(help="Its id, such as D1.")], as_json: Json = False
) -> None:
    """Make a proposed discovery a task."""
    from wakeline.cli.actions import oversight

    execute(oversight.accept(session, discovery, as_json=as_json))
