"""`wakeline checkout`: downloads the files at an event as an archive, and unpacks it."""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.base import Refused
from wakeline.contracts.history import FilesAtEvent, FilesQuery

INCOMPLETE = 1


async def checkout(prefix: str, seq: int, folder: Path, repo: Path | None, *, as_json: bool) -> int:
    _require_room(folder)
    with tempfile.TemporaryFile() as archive:
        async with connect() as connection:
            session_id = (await connection.find(prefix)).session_id
            query = FilesQuery(at=seq, repo=repo and str(repo.absolute()))
            await connection.client.archive(session_id, query, archive)
        archive.seek(0)
        try:
            files = unpack(archive, folder)
        except (OSError, ValueError, tarfile.TarError) as error:
            raise Refused("setup", f"cannot write to {folder}: {error}") from error
    for file in files.missing:
        result = "it is left out" if file.is_left_out else "it holds what the purge left"
        complain(f"{file.cause}, and your repository no longer has it, so {result}")
    if as_json:
        Screen().json({"session_id": session_id, "seq": seq, "tree": files.tree, "folder": str(folder.absolute())})
    else:
        Screen().result(f"Wrote {files.description}, as it was after event {seq}, to {folder}")
    return INCOMPLETE if any(file.is_left_out for file in files.missing) else 0


def unpack(archive: IO[bytes], folder: Path) -> FilesAtEvent:
    """Fill an empty folder. A link may point anywhere, so links are made last, and nothing is written through one.

    `tarfile`'s own filters would refuse such links, and Python 3.11.2 does not have them.
    """
    links: dict[Path, str] = {}
    with tarfile.open(fileobj=archive, mode="r:") as tar:
        for member in tar:
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise ValueError(f"the archive has a path that leads out of it: {member.name!r}")
            if ".git" in member.name.lower().split("/"):
                continue  # git checks out no such path either, since it would obey a config there.
            path = folder / member.name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[path] = member.linkname
            elif member.isreg() and (content := tar.extractfile(member)):
                mode = 0o777 if member.mode & 0o100 else 0o666
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    shutil.copyfileobj(content, file)
        for path, target in links.items():
            path.symlink_to(target)
        return FilesAtEvent.model_validate_json(tar.pax_headers.get("comment", ""))


def _require_room(folder: Path) -> None:
    try:
        if os.path.lexists(folder) and any(folder.iterdir()):
            raise Refused("conflict", f"{folder} is not empty; name a new or empty folder")
    except OSError as error:
        raise Refused("invalid", f"cannot use {folder} as a folder: {error.strerror}") from error
