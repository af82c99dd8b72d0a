"""What each command does. A module here is imported when it is first used, as in `actions.run.resume(...)`."""

from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from wakeline.event_store.imports import import_large

if TYPE_CHECKING:
    from wakeline.cli.actions import (  # noqa: F401
        ask,
        erasing,
        evaluation,
        export,
        github,
        hand_over,
        head_start,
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
    return import_large(f"{__name__}.{name}")
