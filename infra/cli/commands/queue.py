"""The flags and help texts of the `queue` commands."""

from typing import Annotated, Literal

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import (
    Budget,
    Coder,
    EditMode,
    Gates,
    Images,
    Json,
    Kind,
    Label,
    Model,
    Placement,
    Profile,
    Repeat,
    RepoOrUrl,
    Test,
    Uncommitted,
    execute,
    request_fields,
)

commands = typer.Typer()
queue_commands = typer.Typer(help="Work through many goals, unattended and under one budget.", no_args_is_help=True)
commands.add_typer(queue_commands, name="queue")

Priority = Literal["critical", "high", "medium", "low"]


@queue_commands.command()
def add(
    goal: Annotated[str | None, typer.Argument(help="What should change, or - to read that from stdin.")] = None,
    file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Goals: one a line, or with lines of --- between them. - is stdin."),
    ] = None,
    issue: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A GitHub issue as the goal. Repeat it for more.")
    ] = None,
    issue_label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Each open issue of origin that a maintainer gave this label.")
    ] = None,
    pr: Annotated[bool, typer.Option("--pr", help="When it ends, push it and open a draft pull request.")] = False,
    priority: Annotated[Priority, typer.Option(help="Higher ones start first.")] = "medium",
    after: Annotated[
        str | None, typer.Option(metavar="ITEM", help="Start once that item has delivered, and on its branch.")
    ] = None,
    repo: RepoOrUrl = ".",
    image: Images = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Where to start. Default: the branch that is checked out now.")
    ] = None,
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
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Changes nothing: a queue always passes gates.")] = False,
    as_json: Json = False,
) -> None:
    """Add goals to the queue. `queue run`, or `up`, works through it."""
    fields = request_fields(locals(), omit=("file", "issue", "issue_label", "pr", "priority", "after", "image"))
    placing = {"priority": priority, "after": after, "pull_request": pr}
    if issue or issue_label is not None:
        named = {"urls": issue or (), "label": issue_label}
        execute(actions.queue.add_issues(fields, placing | named, file=file, images=image or (), as_json=as_json))
    execute(actions.queue.add(fields, placing, file=file, images=image or (), as_json=as_json))


@queue_commands.command("list")
def list_items(as_json: Json = False) -> None:
    """Show the items of the newest queue."""
    execute(actions.queue.list_items(as_json=as_json))


@queue_commands.command()
def remove(
    items: Annotated[list[str] | None, typer.Argument(metavar="ITEM...", help="Such as Q2, or queue-1/Q2.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every item that has no outcome.")] = False,
    as_json: Json = False,
) -> None:
    """Take items out. A running one is paused, and its session is yours to resume or cancel."""
    execute(actions.queue.remove(items or (), everything=everything, as_json=as_json))


@queue_commands.command("priority")
def prioritise(
    item: Annotated[str, typer.Argument(help="Such as Q2.")],
    priority: Annotated[Priority, typer.Argument(help="Higher ones start first.")],
    as_json: Json = False,
) -> None:
    """Give an item another priority."""
    execute(actions.queue.prioritise(item, priority, as_json=as_json))


@queue_commands.command()
def run(
    budget: Annotated[
        float | None,
        typer.Option(metavar="USD", help="The most that the whole queue may spend, with what it has spent so far."),
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Pause then: 7:00, 8h, 1h30m or 2030-01-31T07:00.")
    ] = None,
    parallel: Annotated[int | None, typer.Option(metavar="N", help="Sessions at once. Default: 3.")] = None,
    as_json: Json = False,
) -> None:
    """Work through the queue until it is finished, or all that is left waits."""
    execute(actions.queue.run(budget, deadline, parallel, as_json=as_json))


@queue_commands.command()
def report(
    batch: Annotated[
        str, typer.Argument(help="Such as queue-2. Default: the newest queue.", show_default=False)
    ] = "queue",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as Markdown.")] = False,
    as_json: Json = False,
) -> None:
    """Show what is verified, what needs you, what failed, which branches conflict, and the cost."""
    execute(actions.report.report(batch, as_markdown=markdown, as_json=as_json))
