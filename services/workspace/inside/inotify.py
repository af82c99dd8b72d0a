"""Linux's notices of what happens in folders, which need no privilege."""

import ctypes
import fcntl
import os
import struct
from collections.abc import Iterator
from termios import FIONREAD

MODIFY, ATTRIB, CLOSE_WRITE, OPEN = 0x2, 0x4, 0x8, 0x20
MOVED_FROM, MOVED_TO, CREATE, DELETE, MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x800
OVERFLOW, WATCH_GONE = 0x4000, 0x8000
ONLY_A_REAL_FOLDER = 0x1000000 | 0x2000000
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    """A user may have only so many of these, and of watches. Past either limit, `OSError` is raised."""

    def __init__(self) -> None:
        self.descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def watch(self, folder: str, kinds: int) -> int:
        """The watch's number, which is the same for a folder that is watched already."""
        return _checked(_libc.inotify_add_watch(self.descriptor, os.fsencode(folder), kinds))

    def forget(self, watch: int) -> None:
        _libc.inotify_rm_watch(self.descriptor, watch)

    def waiting_bytes(self) -> int:
        return int(struct.unpack("i", fcntl.ioctl(self.descriptor, FIONREAD, bytes(4)))[0])

    def events(self) -> Iterator[tuple[int, int, str]]:
        """The watch, kind and file name of each event that is waiting. One about the folder itself has no name."""
        # Only as many bytes as are there now, since reading until none is left may never end beside a busy writer.
        waiting = self.waiting_bytes()
        events, at = os.read(self.descriptor, waiting) if waiting else b"", 0
        while at < len(events):
            watch, kind, _, size = _EVENT.unpack_from(events, at)
            at += _EVENT.size + size
            yield watch, kind, os.fsdecode(events[at - size : at].rstrip(b"\0"))

    def close(self) -> None:
        os.close(self.descriptor)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
