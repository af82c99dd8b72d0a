"""Locks and cleans up sessions' folders in the cache. They are disposable, since the log has every file."""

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
from wakeline.services.kit.git_cancellation import raise_if_cancelled
from wakeline.services.workspace.inside.resource_limits import MIN_FREE_BYTES, RESERVE_BYTES

DAY_SECONDS = 24 * 60 * 60
LOCK_RETRY_SECONDS = 0.005
TEMPORARY_PARTS = ("root", "tmp", "home", "passing")
"""The parts of a workspace's folder that no later sandbox uses."""
DISCARDED = "discarded+"
SHARED_CHECKOUT = ".checkout"
_THROWAWAY = (DISCARDED, "checks+", "setup+", "throwaway+", SHARED_CHECKOUT)

Result = TypeVar("Result")


def require_room(folder: Path) -> None:
    """On a full disk a command's result says nothing about the code, so it must not be recorded or blamed on anyone."""
    if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
        raise Refused("storage", f"the disk that holds {folder} is full; make room, then resume")


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Wait for an exclusive lock on a file, which is made if it is missing. `run_cancellable` can end the wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            raise_if_cancelled()
            time.sleep(LOCK_RETRY_SECONDS)
        yield


@contextmanager
def _lock_folder(folder: Path, how: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> Iterator[int]:
    """By default, this raises `OSError` for a folder that is `occupied`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def occupied(session: Path, *, alone: bool = False) -> Iterator[None]:
    """Keep a session's folder from being pruned. The lock is released when the process ends, even in a crash.

    With `alone`, this raises `BlockingIOError` for a folder that is in use.
    """
    session.mkdir(parents=True, exist_ok=True)
    with _lock_folder(session, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH) as descriptor:
        os.utime(descriptor)
        yield
        os.utime(descriptor)


def prune(sessions: Path, days: int, keep: Path | None = None) -> None:
    for session in sessions.glob("*"):
        with suppress(OSError):
            if session != keep and time.time() - session.stat().st_mtime > days * DAY_SECONDS:
                with _lock_folder(session):
                    remove_folder(session)


def remove_folder(path: Path) -> None:
    """Delete a folder or a file. This follows no link, and also deletes read-only folders such as Go's."""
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


def free_leftovers(cache: Path) -> None:
    """Delete idle sessions' temporary files. Ignored files and installations stay, unless the disk is nearly full."""
    for session in cache.glob("sessions/*"):
        with suppress(OSError), _lock_folder(session):
            age = session.stat()
            is_all = shutil.disk_usage(session).free < 2 * RESERVE_BYTES or session.name.startswith("visit-")
            for workspace in [
                *session.glob("[!.]*/"),
                *session.glob(SHARED_CHECKOUT),
                *(session.glob(".layer-*") if is_all else ()),
            ]:
                is_whole = is_all or workspace.name.startswith(_THROWAWAY)
                for place in [workspace] if is_whole else [workspace / name for name in TEMPORARY_PARTS]:
                    remove_folder(place)
            # The folder's modification time says how long the session has been idle.
            os.utime(session, ns=(age.st_atime_ns, age.st_mtime_ns))


async def run_uncancelled(work: Callable[[], Result]) -> Result:
    """Run `work` in a thread, and wait for it even if cancelled, so that a lock is not released while it writes."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.wait([running])


def sandbox_name(workspace_id: str) -> str:
    """With dots, a name could be `..`, or an invalid name for a branch."""
    return workspace_id.replace(".", "%2E")
