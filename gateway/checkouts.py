"""Tells whether two processes mean the very same folder by a path, and not two that are merely named alike."""

import socket
from pathlib import Path

from wakeline.contracts.base import digest_of


def mark_of(path: str) -> str | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return digest_of(f"{socket.gethostname()} {status.st_dev} {status.st_ino}".encode())
