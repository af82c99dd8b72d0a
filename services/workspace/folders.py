"""Sessions' folders in the cache. They are disposable, because the log has every file at every step."""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.services.workspace.inside.scratch import MIN_FREE_BYTES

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
