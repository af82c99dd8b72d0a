"""Writes out an event's files. This needs the store on this machine."""

import os
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.launcher.history.lineage import files_at
from wakeline.services.workspace.git.locating import named_root
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

INCOMPLETE = 1


async def checkout(prefix: str, seq: int, folder: Path, repo: Path | None, *, as_json: bool) -> int:
    _require_room(folder)
    async with connect() as connection, connection.log() as log:
        session_id = (await connection.find(prefix)).session_id
        history = await log.history(session_id)
        tree, what = files_at(history, seq)
        root = await named_root(history, repo)
        gaps = await RecordedTrees(log, connection.home.cache, record.through(history, seq), root=root).write_out(
            tree, folder
        )
    for gap in gaps:
        result = "it holds what the purge left" if gap.stand_in else "it is left out"
        complain(f"{gap.cause}, and your repository no longer has it, so {result}")
    if as_json:
        Screen().json({"session_id": session_id, "seq": seq, "tree": tree, "folder": str(folder.absolute())})
    else:
        Screen().result(f"Wrote {what}, as it was after event {seq}, to {folder}")
    return INCOMPLETE if any(gap.stand_in is None for gap in gaps) else 0


def _require_room(folder: Path) -> None:
    try:
        if os.path.lexists(folder) and any(folder.iterdir()):
            raise Refused("conflict", f"{folder} is not empty; name a new or empty folder")
    except OSError as error:
        raise Refused("invalid", f"cannot use {folder} as a folder: {error.strerror}") from error
