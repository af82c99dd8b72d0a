"""Reads, writes and removes files that a command may have replaced with anything."""

import errno
import os
import stat
from io import BufferedReader


def open_regular(path: str) -> BufferedReader:
    return open(path, "rb", opener=_regular_only)


def read(path: str, max_bytes: int) -> bytes:
    with open_regular(path) as file:
        content = file.read(min(os.fstat(file.fileno()).st_size or max_bytes, max_bytes) + 1)
    if len(content) > max_bytes:
        raise OSError(errno.EFBIG, f"The file is over {max_bytes:,} bytes")
    return content


def write(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb", opener=_regular_only) as file:
        file.write(content)


def _regular_only(path: str, flags: int) -> int:
    """Opening a FIFO or a device the usual way could block for ever."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, "It is a folder")
        raise OSError(errno.EINVAL, "It is not a regular file")
    return descriptor


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        for name in os.listdir(path):
            remove(f"{path}/{name}")
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)
