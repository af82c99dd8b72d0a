"""The commands that start or continue a session."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import (
    At,
    Budget,
    Coder,
    EditMode,
    Gates,
    Images,
    Json,
    Kind,
    Label,
    Model,
    MovedRepo,
    NewTest,
    OpenSession,
    Placement,
    Plan,
    Pr,
    Profile,
    Repeat,
    Repo,
    RepoOrUrl,
    Sandbox,
    Session,
    Task,
    Test,
    Uncommitted,
    Yes,
    execute,
    request_fields,
)

commands = typer.Typer()


@commands.command()
def run(
    goal: Annotated[str | None, typer.Argument(help="What should change, or - to read that from stdin.")] = None,
    repo: RepoOrUrl = ".",
    issue: Annotated[str | None, typer.Option(metavar="URL", help="Take the goal from a GitHub issue.")] = None,
    image: Images = None,
    pr: Pr = False,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Where to start. Default: HEAD.")] = None,
    include_uncommitted: Uncommitted = False,
    test: Test = None,
    kind: Kind = None,
    profile: Profile = None,
    model: Model = None,
    coder: Coder = None,
    edit_mode: EditMode = None,
    sandbox: Placement = None,
    label: Label = None,
    gates: Gates = None,
    repeat: Repeat = None,
    budget: Budget = None,
    yes: Yes = False,
    detach: Annotated[bool, typer.Option("--detach", help="Leave it to the server, and print its id.")] = False,
    as_json: Json = False,
) -> None:
    """Plan, code, test and review a goal, and deliver a branch."""
    fields = request_fields(locals(), omit=("issue", "image", "pr", "detach"))
    action = actions.run.detach if detach else actions.head_start.run
    execute(action(fields, issue=issue, images=image or (), pr=pr, as_json=as_json))


@commands.command()
def check(
    ref: Annotated[str, typer.Argument(help="The branch, tag or commit to judge.")] = "HEAD",
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="What it is to be merged into. Default: the default branch.")
    ] = None,
    repo: Repo = Path(),
    test: Test = None,
    kind: Kind = None,
    sandbox: Placement = None,
    label: Label = None,
    repeat: Repeat = None,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a CI job's summary.")] = False,
    as_json: Json = False,
) -> None:
    """Judge anyone's branch by experiment, with no model and no key."""
    fields = request_fields(locals(), omit=["as_markdown"]) | {"repo": str(repo.absolute())}
    execute(actions.run.check(fields, as_json=as_json, as_markdown=as_markdown))


@commands.command()
def resume(
    session: OpenSession = None,
    task: Task = None,
    repo: MovedRepo = None,
    test: NewTest = None,
    profile: Profile = None,
    model: Model = None,
    coder: Coder = None,
    edit_mode: EditMode = None,
    sandbox: Placement = None,
    label: Label = None,
    gates: Gates = None,
    repeat: Repeat = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Continue a session that is waiting or was interrupted, and hand back the files that you took over."""
    execute(actions.run.resume(session, task, request_fields(locals(), omit=["task"]), as_json=as_json))


@commands.command()
def fork(
    session: Session,
    at: At,
    message: Annotated[str | None, typer.Option("--message", "-m", metavar="TEXT", help="Tell the agents.")] = None,
    repo: MovedRepo = None,
    test: NewTest = None,
    model: Model = None,
    coder: Coder = None,
    edit_mode: EditMode = None,
    sandbox: Placement = None,
    label: Label = None,
    gates: Gates = None,
    repeat: Repeat = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Start a new session from an event, with the conversations and files as they were."""
    execute(actions.run.fork(session, request_fields(locals()), as_json=as_json))


@commands.command()
def sync(
    session: Session,
    onto: Annotated[str, typer.Option(metavar="REF", help="The new base: a branch, tag or commit.")],
    repo: MovedRepo = None,
    test: NewTest = None,
    model: Model = None,
    coder: Coder = None,
    edit_mode: EditMode = None,
    sandbox: Sandbox = None,
    gates: Gates = None,
    repeat: Repeat = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Merge a finished session's work onto a base that has moved, check it, and deliver a new branch."""
    execute(actions.run.sync(session, request_fields(locals()), as_json=as_json))


@commands.command()
def ask(
    text: Annotated[str, typer.Argument(help="A change, a question about the code, `status` or `resume`.")],
    repo: Repo = Path(),
    intent: Annotated[
        Literal["code", "status", "research", "resume"] | None, typer.Option(help="Skip the routing.")
    ] = None,
    include_uncommitted: Uncommitted = False,
    test: Test = None,
    profile: Profile = None,
    model: Model = None,
    coder: Coder = None,
    sandbox: Placement = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Route free text to code, research, status or resume."""
    execute(actions.ask.ask(request_fields(locals()) | {"repo": str(repo.resolve())}, as_json=as_json))


@commands.command("follow-up")
def follow_up(
    session: Session,
    text: Annotated[str, typer.Argument(help="What should change next.")],
    plan: Plan = None,
    kind: Kind = None,
    repo: MovedRepo = None,
    test: NewTest = None,
    profile: Profile = None,
    model: Model = None,
    coder: Coder = None,
    sandbox: Placement = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Ask more of a session that has ended, on the same branch."""
    fields = request_fields(locals(), omit=["text"]) | {"message": text}
    execute(actions.ask.follow_up(session, fields, as_json=as_json))


@commands.command()
def chat(
    repo: Repo = Path(),
    test: Test = None,
    profile: Profile = None,
    model: Model = None,
    coder: Coder = None,
    sandbox: Placement = None,
    gates: Gates = None,
    budget: Budget = None,
    yes: Yes = False,
) -> None:
    """Work with several sessions at once, in the terminal."""
    from wakeline.cli.chat import app

    execute(app.chat(str(repo.resolve()), test, request_fields(locals(), omit=("repo", "test", "app"))))
