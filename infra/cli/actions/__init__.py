"""What each command does. A module here is imported when it is first used, as in `actions.run.resume(...)`."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeline.cli.actions import (
        ask,
        assess,
        export,
        github,
        mcp_server,
        run,
        sessions,
        setup,
        store,
        upload,
    )

__all__ = [
    "ask",
    "assess",
    "export",
    "github",
    "mcp_server",
    "run",
    "sessions",
    "setup",
    "store",
    "upload",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
