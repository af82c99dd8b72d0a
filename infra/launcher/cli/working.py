"""Commands that make sessions work, and so spend money."""

from typing import Annotated, Any, Literal

import typer

from wakeline.launcher.cli.options import Json, OpenSession, Task, execute

commands = typer.Typer()

DEFAULT_PORT = 8420

Model = Annotated[str | None, typer.Option(metavar="M", help="The model for every role, by its litellm name.")]
Profile = Annotated[
    str | None, typer.Option(metavar="NAME", help="plan-and-act, coding, documenter, or one from config.toml.")
]
EditMode = Annotated[
    Literal["tools", "whole"] | None, typer.Option(help="`whole` suits small models that cannot drive tools.")
]
SandboxKind = Literal["local", "docker", "kubernetes", "none"]
UNCONFINED = "`none` runs the agents' commands unconfined, as you."
Sandbox = Annotated[SandboxKind | None, typer.Option(help=UNCONFINED)]
Placement = Annotated[
    Literal[SandboxKind, "remote"] | None, typer.Option(help=f"`remote` uses a workspace service. {UNCONFINED}")
]
Label = Annotated[str | None, typer.Option(metavar="L", help="Use a remote workspace that has this label.")]
Gates = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="Where to ask: plan, task, flagged, final or none. Default: plan,flagged,final."),
]
Repeat = Annotated[int | None, typer.Option(metavar="N", help="The tests must pass N times in a row.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="The most that the session may spend in all.")]
Pr = Annotated[bool, typer.Option("--pr", help="Push the branch, and open or update a draft pull request.")]
Uncommitted = Annotated[
    bool, typer.Option("--include-uncommitted", help="Start from your staged, unstaged and untracked changes too.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Pass the plan, task and final gates without asking.")]


def chosen(
    model: str | None,
    edit_mode: str | None,
    sandbox: str | None,
    gates: str | None,
    repeat: int | None,
    budget: float | None,
    yes: bool,
) -> dict[str, Any]:
    names = None if gates is None else [name for name in gates.replace(",", " ").split() if name != "none"]
    return {
        "model": model,
        "edit_mode": edit_mode,
        "sandbox": sandbox,
        "gates": names,
        "repeat": repeat,
        "budget_usd": budget,
        "auto_approve": yes,
    }


@commands.command()
def run(
    goal: Annotated[str | None, typer.Argument(help="What should change, or - to read that from stdin.")] = None,
    repo: Annotated[str, typer.Option(metavar="DIR", help="The git repository, a folder in it, or a URL.")] = ".",
    issue: Annotated[str | None, typer.Option(metavar="URL", help="Take the goal from a GitHub issue.")] = None,
    pr: Pr = False,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Where to start. Default: HEAD.")] = None,
    include_uncommitted: Uncommitted = False,
    test: Annotated[str | None, typer.Option(metavar="CMD", help="The test command. Default: detected.")] = None,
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
    from wakeline.launcher.actions import working

    choices = chosen(model, edit_mode, sandbox, gates, repeat, budget, yes)
    order = {"goal": goal, "repo": repo, "base": base, "test": test, "include_uncommitted": include_uncommitted}
    choices |= {"label": label, "profile": profile}
    execute((working.detach if detach else working.run)(order | choices, issue=issue, pr=pr, as_json=as_json))


@commands.command()
def resume(
    session: OpenSession = None,
    task: Task = None,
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
    from wakeline.launcher.actions import working

    choices = chosen(model, edit_mode, sandbox, gates, repeat, budget, yes)
    execute(working.resume(session, task, choices | {"label": label, "profile": profile}, as_json=as_json))


@commands.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = DEFAULT_PORT,
) -> None:
    """Serve the API, and host the sessions that are started through it."""
    from wakeline.launcher.actions import serving

    execute(serving.up(port))
