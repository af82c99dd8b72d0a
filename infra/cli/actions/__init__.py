"""What each command does. A module here is imported when it is first used, as in `actions.run.resume(...)`."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeline.cli.actions import (
        ask,
        export,
        github,
        hand_over,
        mcp_server,
        memory,
        run,
        sessions,
        setup,
        store,
        time_travel,
        upload,
    )

__all__ = [
    "ask",
    "export",
    "github",
    "hand_over",
    "mcp_server",
    "memory",
    "run",
    "sessions",
    "setup",
    "store",
    "time_travel",
    "upload",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
