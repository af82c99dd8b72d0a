"""Sessions' folders in the cache. They are disposable, because the log has every file at every step."""

import asyncio
import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from wakeline.contracts.base import Refused
from wakeline.services.workspace.inside.disk_limit import MIN_FREE_BYTES, RESERVE_BYTES

DAY_SECONDS = 24 * 60 * 60


def require_room(folder: Path) -> None:
    """On a full disk a command's result says nothing about the code, so it must not be recorded or blamed on anyone."""
    if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
        raise Refused("storage", f"the disk that holds {folder} is full; make room, then resume")


@contextmanager
def occupied(session: Path) -> Iterator[None]:
    """Keep a session's folder from being pruned. The lock goes with the process, however that ends."""
    session.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(session, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)
        yield
        os.utime(descriptor)
    finally:
        os.close(descriptor)


def prune(sessions: Path, days: int, keep: Path | None = None) -> None:
    for session in sessions.glob("*"):
        with suppress(OSError):
            if session != keep and time.time() - session.stat().st_mtime > days * DAY_SECONDS:
                descriptor = os.open(session, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove_folder(session)
                finally:
                    os.close(descriptor)


def remove_folder(path: Path) -> None:
    """Follows no link, and gets past read-only folders such as Go's."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(path):
            for folder in (Path(parent, name) for name in names):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


PASSING = ("root", "tmp", "home", "passing")
"""The parts of a workspace's folder that no later sandbox uses."""
_THROWAWAY = ("checks+", "setup+")


def free_leftovers(cache: Path) -> None:
    """Blocks. A workspace's ignored files and installations are kept for `resume`, unless the disk is nearly full."""
    for session in cache.glob("sessions/*"):
        with suppress(OSError):
            descriptor = os.open(session, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_nearly_full = shutil.disk_usage(session).free < 2 * RESERVE_BYTES
                _free(session, is_all=is_nearly_full or session.name.startswith("visit-"))
            finally:
                os.close(descriptor)


def _free(session: Path, *, is_all: bool) -> None:
    age = session.stat()
    for workspace in [*session.glob("[!.]*/"), *(session.glob(".layer-*") if is_all else ())]:
        is_whole = is_all or workspace.name.startswith(_THROWAWAY)
        for place in [workspace] if is_whole else [workspace / name for name in PASSING]:
            remove_folder(place)
    # Its time says how long the session has been idle.
    os.utime(session, ns=(age.st_atime_ns, age.st_mtime_ns))


Result = TypeVar("Result")


async def to_the_end(work: Callable[[], Result]) -> Result:
    """A thread cannot be cancelled, so wait for it: the next holder of the lock must have the folder to itself."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.wait([running])
