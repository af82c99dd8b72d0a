"""What each command does. A module here is imported when it is first used, as in `actions.run.resume(...)`."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeline.cli.actions import (  # noqa: F401
        ask,
        erasing,
        evaluation,
        export,
        github,
        hand_over,
        mcp_server,
        memory,
        queue,
        report,
        run,
        sessions,
        setup,
        store,
        time_travel,
        tokens,
        upload,
    )


def __getattr__(name: str) -> ModuleType:
    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
