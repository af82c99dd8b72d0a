"""The two file locks that elect a host and count its guests."""

import fcntl
import os
from pathlib import Path
from typing import Self

ELECTION = "host.lock"
GUESTS = "guests.lock"


class Lock:
    """An `flock`. It is held until it is released, or until every process that has its descriptor closes it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def take(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self.descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def was_deleted(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self.descriptor), self._path.stat())
        except FileNotFoundError:
            return True
