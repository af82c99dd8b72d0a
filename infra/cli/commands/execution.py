"""The way from an action to an exit code."""

import os
import re
from collections.abc import Coroutine
from typing import Any, NoReturn

import typer

BAD_USAGE = 2
_READ_VARIABLES = re.compile(r"WAKELINE_\w+|\w+_(API_KEY|API_BASE|BASE_URL|API_VERSION)")


def execute(action: Coroutine[Any, Any, int | None]) -> NoReturn:
    import asyncio

    from pydantic import ValidationError

    from wakeline.cli.terminal.screen import complain
    from wakeline.contracts.base import Refused
    from wakeline.gateway.client import Unreachable
    from wakeline.gateway.problems import reason_of

    _trim_variables()
    try:
        code = asyncio.run(action)
    except (Refused, Unreachable, ValidationError) as error:
        complain(reason_of(error))
        code = BAD_USAGE
    raise typer.Exit(code or 0)


def _trim_variables() -> None:
    """An env file with CRLF, or a pasted key, leaves spaces around a value. One that is blank counts as unset."""
    for name in filter(_READ_VARIABLES.fullmatch, list(os.environ)):
        if value := os.environ[name].strip():
            os.environ[name] = value
        else:
            del os.environ[name]
