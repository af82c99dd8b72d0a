"""What several commands share: arguments, and the way from an action to an exit code."""

import os
import re
from collections.abc import Coroutine
from typing import Annotated, Any, NoReturn

import typer

Session = Annotated[
    str | None, typer.Argument(help="A session's id, or its start. Default: the latest.", show_default=False)
]
OpenSession = Annotated[
    str | None, typer.Argument(help="A session's id, or its start. Default: the latest unfinished.", show_default=False)
]
Task = Annotated[str | None, typer.Option("--task", metavar="ID", help="One task, and not the whole session.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]

BAD_USAGE = 2
_READ_VARIABLES = re.compile(r"WAKELINE_\w+|\w+_(API_KEY|API_BASE|BASE_URL|API_VERSION)")


def execute(action: Coroutine[Any, Any, int | None]) -> NoReturn:
    import asyncio

    from pydantic import ValidationError

    from wakeline.contracts.base import Refused
    from wakeline.gateway.client import Unreachable
    from wakeline.gateway.problems import explain
    from wakeline.launcher.terminal.screen import complain

    _trim_variables()
    try:
        code = asyncio.run(action)
    except (Refused, Unreachable, ValidationError) as error:
        complain(explain(error) if isinstance(error, ValidationError) else str(error))
        code = BAD_USAGE
    raise typer.Exit(code or 0)


def _trim_variables() -> None:
    """An env file with CRLF, or a pasted key, leaves spaces around a value. One that is blank counts as unset."""
    for name in filter(_READ_VARIABLES.fullmatch, list(os.environ)):
        if value := os.environ[name].strip():
            os.environ[name] = value
        else:
            del os.environ[name]
