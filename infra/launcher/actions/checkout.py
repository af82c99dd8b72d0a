"""Writes out an event's files. This needs the repository and the store on this machine."""

import os
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.launcher.connection import connect
from wakeline.launcher.history import record
from wakeline.launcher.history.lineage import files_at
from wakeline.launcher.terminal.screen import Screen
from wakeline.services.workspace.visits.past import Past


async def checkout(prefix: str, seq: int, folder: Path, *, as_json: bool) -> None:
    _require_room(folder)
    async with connect() as connection, connection.log() as log:
        session_id = (await connection.find(prefix)).session_id
        history = await log.history(session_id)
        tree, what = files_at(history, seq)
        await Past(log, connection.home.cache, record.through(history, seq)).write_out(tree, folder)
    if as_json:
        Screen().json({"session_id": session_id, "seq": seq, "tree": tree, "folder": str(folder.absolute())})
    else:
        Screen().result(f"Wrote {what}, as it was after event {seq}, to {folder}")


def _require_room(folder: Path) -> None:
    try:
        if os.path.lexists(folder) and any(folder.iterdir()):
            raise Refused("conflict", f"{folder} is not empty; name a new or empty folder")
    except OSError as error:
        raise Refused("invalid", f"cannot use {folder} as a folder: {error.strerror}") from error
