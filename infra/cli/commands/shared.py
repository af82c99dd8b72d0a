"""What the commands share: arguments, options, and `execute`, which runs an action and exits with its code."""

import os
import re
from collections.abc import Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer

DEFAULT_PORT = 8420

Session = Annotated[str, typer.Argument(help="A session's id, or its start.")]
LatestSession = Annotated[
    str | None, typer.Argument(help="A session's id, or its start. Default: the latest.", show_default=False)
]
OpenSession = Annotated[
    str | None, typer.Argument(help="A session's id, or its start. Default: the latest unfinished.", show_default=False)
]
Task = Annotated[str | None, typer.Option("--task", metavar="ID", help="One task, and not the whole session.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
At = Annotated[int, typer.Option(min=1, metavar="SEQ", help="An event's seq, as `replay` shows it.")]
RepoOrUrl = Annotated[str, typer.Option(metavar="DIR", help="The git repository, a folder in it, or a URL.")]
Images = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Attach an image to the goal. Repeat it for more.")
]
Repo = Annotated[Path, typer.Option(metavar="DIR", help="The git repository, or a folder in it.")]
MovedRepo = Annotated[
    Path | None,
    typer.Option("--repo", metavar="DIR", resolve_path=True, help="The session's repository, if it has moved."),
]
Test = Annotated[str | None, typer.Option(metavar="CMD", help="The test command. Default: detected.")]
NewTest = Annotated[
    str | None, typer.Option("--test", metavar="CMD", help="Another test command. The work is judged again.")
]
Plan = Annotated[
    bool | None,
    typer.Option("--plan/--no-plan", help="Whether the planner sees it first. Default: unless it is small."),
]
Kind = Annotated[
    Literal["fix", "feat", "refactor", "perf", "test", "docs", "build", "ci", "chore"] | None,
    typer.Option(
        metavar="KIND", help="fix or feat needs a test that fails without it. refactor, chore and the rest do not."
    ),
]

Model = Annotated[str | None, typer.Option(metavar="M", help="The model for every role, by its litellm name.")]
Coder = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who codes: claude, codex, an agent from config.toml, or a model.")
]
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
BAD_USAGE = 2
_FIELD_NAMES = {"budget": "budget_usd", "yes": "auto_approve"}
_READ_VARIABLES = re.compile(r"WAKELINE_\w+|\w+_(API_KEY|API_BASE|BASE_URL|API_VERSION)")


def request_fields(parameters: Mapping[str, Any], *, omit: Iterable[str] = ()) -> dict[str, Any]:
    """A command's parameters (its `locals()`) as the fields of the request that starts or continues a session."""
    omitted = {*omit, "session", "as_json"}
    fields = {_FIELD_NAMES.get(name, name): value for name, value in parameters.items() if name not in omitted}
    if fields.get("gates") is not None:
        fields["gates"] = [name for name in fields["gates"].replace(",", " ").split() if name != "none"]
    if (repo := fields.pop("repo", None)) is not None:
        fields["repo"] = str(repo)
    return fields


def execute(action: Coroutine[Any, Any, int | None]) -> NoReturn:
    import asyncio

    _trim_variables()
    try:
        code = asyncio.run(action)
    except Exception as error:
        if not _was_explained(error):
            raise
        code = BAD_USAGE
    raise typer.Exit(code or 0)


def _was_explained(error: Exception) -> bool:
    """Prints the reason for an error that is no bug. These imports are slow, so no action waits for them."""
    from pydantic import ValidationError

    from wakeline.cli.terminal.screen import complain
    from wakeline.contracts.base import Refused
    from wakeline.gateway.client import Unreachable
    from wakeline.gateway.problems import reason_of

    if not isinstance(error, Refused | Unreachable | ValidationError):
        return False
    complain(reason_of(error))
    return True


def _trim_variables() -> None:
    """An env file with CRLF, or a pasted key, leaves spaces around a value. One that is blank counts as unset."""
    for name in filter(_READ_VARIABLES.fullmatch, list(os.environ)):
        if value := os.environ[name].strip():
            os.environ[name] = value
        else:
            del os.environ[name]
