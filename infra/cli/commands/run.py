"""Commands that make sessions work."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import (
    DEFAULT_PORT,
    Budget,
    EditMode,
    Gates,
    Json,
    Kind,
    Label,
    Model,
    MovedRepo,
    NewTest,
    OpenSession,
    Placement,
    Pr,
    Profile,
    Repeat,
    Repo,
    Task,
    Test,
    Uncommitted,
    Yes,
    chosen,
)

commands = typer.Typer()


@commands.command()
def run(
    goal: Annotated[str | None, typer.Argument(help="What should change, or - to read that from stdin.")] = None,
    repo: Annotated[str, typer.Option(metavar="DIR", help="The git repository, a folder in it, or a URL.")] = ".",
    issue: Annotated[str | None, typer.Option(metavar="URL", help="Take the goal from a GitHub issue.")] = None,
    image: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Attach an image to the goal. Repeat it for more.")
    ] = None,
    pr: Pr = False,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Where to start. Default: HEAD.")] = None,
    include_uncommitted: Uncommitted = False,
    test: Test = None,
    kind: Kind = None,
    profile: Profile = None,
    model: Model = None,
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
    from wakeline.cli.actions import run as working

    choices = chosen(
        model=model, edit_mode=edit_mode, sandbox=sandbox, gates=gates, repeat=repeat, budget=budget, yes=yes
    )
    order = {"goal": goal, "repo": repo, "base": base, "test": test, "include_uncommitted": include_uncommitted}
    choices |= {"label": label, "profile": profile, "kind": kind}
    action = working.detach if detach else working.run
    execute(action(order | choices, issue=issue, images=image or (), pr=pr, as_json=as_json))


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
    from wakeline.cli.actions import run as working

    flags = {"ref": ref, "base": base, "repo": str(repo.absolute()), "test": test, "kind": kind, "repeat": repeat}
    execute(working.check(flags | {"sandbox": sandbox, "label": label}, as_json=as_json, as_markdown=as_markdown))


@commands.command()
def resume(
    session: OpenSession = None,
    task: Task = None,
    repo: MovedRepo = None,
    test: NewTest = None,
    profile: Profile = None,
    model: Model = None,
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
    from wakeline.cli.actions import run as working

    choices = chosen(
        model=model, edit_mode=edit_mode, sandbox=sandbox, gates=gates, repeat=repeat, budget=budget, yes=yes, repo=repo
    )
    execute(
        working.resume(session, task, choices | {"label": label, "profile": profile, "test": test}, as_json=as_json)
    )


@commands.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = DEFAULT_PORT,
) -> None:
    """Serve the API, and host the sessions that are started through it."""
    from wakeline.cli.actions import up

    execute(up.up(port))
