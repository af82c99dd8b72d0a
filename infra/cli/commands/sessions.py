"""The commands that show and steer sessions. None of them calls a model."""

from typing import Annotated, Literal, get_args

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import Json, LatestSession, OpenSession, Session, Task, execute

commands = typer.Typer()

Gate = Annotated[str | None, typer.Argument(help="A gate's id, or its task's. Needed when several are open.")]
Comment = Annotated[str, typer.Option("--comment", "-m", metavar="TEXT", help="Words that go with the answer.")]
SteeringKind = Literal["prioritize", "stop", "refocus", "add_constraint", "inject_tool_call"]


@commands.command()
def sessions(
    limit: Annotated[int, typer.Option(min=1, metavar="N")] = 50,
    repo: Annotated[
        str | None, typer.Option(metavar="DIR|URL", help="Only those of this repository and its clones.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List sessions, newest first."""
    execute(actions.sessions.sessions(limit, repo, as_json=as_json))


@commands.command()
def status(session: LatestSession = None, as_json: Json = False) -> None:
    """Show a session's tasks, cost, health and open gates."""
    execute(actions.sessions.status(session, as_json=as_json))


@commands.command()
def events(
    session: Annotated[str | None, typer.Argument(help="A session's id, or its start. Default: all.")] = None,
    after: Annotated[int, typer.Option(min=0, metavar="SEQ", help="Start after this event.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new events.")] = False,
    _json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print events as JSON Lines."""
    execute(actions.sessions.events(session, after, follow=follow))


@commands.command()
def approve(session: OpenSession = None, gate: Gate = None, comment: Comment = "", as_json: Json = False) -> None:
    """Approve a plan, or a task's change."""
    execute(actions.sessions.answer(session, gate, comment, approved=True, as_json=as_json))


@commands.command()
def reject(session: OpenSession = None, gate: Gate = None, comment: Comment = "", as_json: Json = False) -> None:
    """Send a plan, or a task's change, back with your reasons in -m. To give up, use `cancel`."""
    execute(actions.sessions.answer(session, gate, comment, approved=False, as_json=as_json))


@commands.command()
def message(
    session: Session,
    text: str,
    task: Task = None,
    gate: Annotated[str | None, typer.Option(metavar="ID", help="Answer this question, and no other.")] = None,
    no_answer: Annotated[bool, typer.Option("--no-answer", help="Leave any question open.")] = False,
    as_json: Json = False,
) -> None:
    """Tell the agents something, or answer their one open question."""
    execute(actions.sessions.message(session, text, task, gate, may_answer=not no_answer, as_json=as_json))


@commands.command()
def pause(
    session: OpenSession = None,
    task: Task = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="With --task: return at once, with no folder.")] = False,
    as_json: Json = False,
) -> None:
    """Let the agents finish their step and start no other. With --task, get its files to edit."""
    execute(actions.sessions.pause(session, task, wait=not no_wait, as_json=as_json))


@commands.command()
def cancel(
    session: OpenSession = None,
    task: Task = None,
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Why, for the record.")] = "",
    as_json: Json = False,
) -> None:
    """Give up on a session or a task. Finished tasks are still delivered, and `branch` gives the rest."""
    execute(actions.sessions.cancel(session, task, reason, as_json=as_json))


@commands.command()
def profile(
    session: Session, name: Annotated[str, typer.Argument(help="The profile to take up.")], as_json: Json = False
) -> None:
    """Swap the profile of a running session."""
    execute(actions.ask.change_profile(session, name, as_json=as_json))


@commands.command()
def steer(
    session: Session,
    kind: Annotated[SteeringKind, typer.Argument(metavar="KIND", help=f"One of {', '.join(get_args(SteeringKind))}.")],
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
    execute(actions.sessions.steer(session, kind, text, task, (run, tool, given), as_json=as_json))


@commands.command()
def discoveries(session: LatestSession = None, as_json: Json = False) -> None:
    """List what a session's coders have found outside their tasks."""
    execute(actions.sessions.discoveries(session, as_json=as_json))


@commands.command()
def accept(
    session: Session, discovery: Annotated[str, typer.Argument(help="Its id, such as D1.")], as_json: Json = False
) -> None:
    """Make a proposed discovery a task."""
    execute(actions.sessions.accept(session, discovery, as_json=as_json))
