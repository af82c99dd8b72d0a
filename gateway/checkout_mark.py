"""How a client and a gateway find out whether they see the same checkout."""

import socket
from pathlib import Path

from wakeline.contracts.base import digest_of


def mark_of(path: str) -> str | None:
    """For `Client.sees`. It is equal in two processes only if the path means the very same folder to both."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return digest_of(f"{socket.gethostname()} {status.st_dev} {status.st_ino}".encode())
