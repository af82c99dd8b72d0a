"""Carries a coder's writes through a hard link, which only a full scan finds, over a stop of the session.

The next sandbox starts from the recorded tree, so they wait beside the workspace's folder until a step can record them.
"""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.workspace import Workspace

SCAN_SECONDS = 10


async def set_aside(workspace: Workspace) -> None:
    if not (workspace.takes_snapshots and workspace.is_live) or workspace.lock.locked():
        return
    with suppress(Declined, SandboxLost, OSError):
        async with asyncio.timeout(SCAN_SECONDS), workspace.lock:
            files = await workspace.unreported_edits()
        rows = [(file.path, workspace.entries[file.path].id, file.mode, file.content.hex()) for file in files]
        if rows:
            _place(workspace).write_text(json.dumps(rows))


async def put_back(workspace: Workspace) -> None:
    """Call it on a new sandbox. A file that the tree has changed since stays as the tree has it."""
    with suppress(Declined, OSError, ValueError):
        rows = json.loads(_place(workspace).read_bytes())
        _place(workspace).unlink()
        for path, blob, mode, content in rows:
            if (entry := workspace.entries.get(path)) and entry.id == blob:
                await workspace.sandbox.ask("put", bytes.fromhex(content), path=path, mode=mode)


def _place(workspace: Workspace) -> Path:
    return workspace.backend.path.with_suffix(".missed")
