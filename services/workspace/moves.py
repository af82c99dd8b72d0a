"""After a repository has moved, agents' conversations still hold its former path."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from wakeline.contracts.agent import ToolUse


def at_todays_root(use: ToolUse, former_roots: Collection[str], root: str) -> ToolUse:
    for name in ("file_path", "path") if former_roots else ():
        path = PurePosixPath(str(use.input.get(name)))
        nearest = max(filter(path.is_relative_to, (root, *former_roots)), key=len, default=root)
        if nearest != root:
            return use.model_copy(update={"input": {**use.input, name: str(root / path.relative_to(nearest))}})
    return use


def notes(use: ToolUse, former_roots: Collection[str], root: str) -> list[str]:
    """A command is never rewritten, since a path in it may be text that it writes."""
    command = str(use.input.get("command", ""))
    named = (each for each in sorted(former_roots) if re.search(rf"{re.escape(each)}(?![\w.-])", command))
    return [f"[The repository has moved from {former} to {root}.]" for former in named]
