"""Tells apart the changes of calls that ended before the first of them was snapshotted. No I/O."""

from collections.abc import Sequence

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.agent_process import Share
from wakeline.contracts.tools.table import tool_spec

MAX_PATHS = 200
MAX_PATH_CHARS = 500


def share_of(use: ToolUse, later: Sequence[ToolUse]) -> Share:
    """`later` are the calls that have ended since. What this one leaves is still there for their snapshots."""
    writing = [each for each in later if not tool_spec(each.tool).read_only]
    if writing and (own := _files_of(use)):
        return Share(only=own)
    theirs = dict.fromkeys(path for each in writing for path in _files_of(each))
    return Share(but=tuple(theirs)[:MAX_PATHS])


def _files_of(use: ToolUse) -> tuple[str, ...]:
    if use.tool not in ("Write", "Edit"):
        return ()
    others = use.input.get("other_files")
    named = [use.input.get("file_path"), *(others if isinstance(others, list) else ())]
    return tuple(path for path in named if isinstance(path, str) and len(path) <= MAX_PATH_CHARS)
