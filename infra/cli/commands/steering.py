"""Commands that record what a person wants of a session. None of them calls a model."""

from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json, OpenSession, Session, Task

commands = typer.Typer()

Gate = Annotated[str | None, typer.Argument(help="A gate's id, or its task's. Needed when several are open.")]
Comment = Annotated[str, typer.Option("--comment", "-m", metavar="TEXT", help="Words that go with the answer.")]


@commands.command()
def approve(session: OpenSession = None, gate: Gate = None, comment: Comment = "", as_json: Json = False) -> None:
    """Approve a plan, or a task's change."""
    from wakeline.cli.actions import steering

    execute(steering.answer(session, gate, comment, approved=True, as_json=as_json))


@commands.command()
def reject(session: OpenSession = None, gate: Gate = None, comment: Comment = "", as_json: Json = False) -> None:
    """Send a plan, or a task's change, back with your reasons in -m. To give up, use `cancel`."""
    from wakeline.cli.actions import steering

    execute(steering.answer(session, gate, comment, approved=False, as_json=as_json))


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
    from wakeline.cli.actions import steering

    execute(steering.message(session, text, task, gate, may_answer=not no_answer, as_json=as_json))


@commands.command()
def pause(
    session: OpenSession = None,
    task: Task = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="With --task: return at once, with no folder.")] = False,
    as_json: Json = False,
) -> None:
    """Let the agents finish their step and start no other. With --task, get its files to edit."""
    from wakeline.cli.actions import steering

    execute(steering.pause(session, task, wait=not no_wait, as_json=as_json))


@commands.command()
def cancel(session: OpenSession = None, task: Task = None, as_json: Json = False) -> None:
    """Give up on a session or a task. Finished tasks are still delivered, and `branch` gives the rest."""
    from wakeline.cli.actions import steering

    execute(steering.cancel(session, task, as_json=as_json))
