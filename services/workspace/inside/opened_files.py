"""Records which of the tree's files a set-up opens, with inotify, which needs no privilege."""

import ctypes
import os
import select
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress

_IN_OPEN, _IN_Q_OVERFLOW = 0x20, 0x4000
_EVENT = struct.Struct("iIII")


class OpenedFiles:
    def __init__(self, root: str, paths: Iterable[str]) -> None:
        libc = ctypes.CDLL(None)
        self._paths = set(paths)
        self._opened: set[str] = set()
        self._events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders = {
            libc.inotify_add_watch(self._events, os.fsencode(f"{root}/{folder}"), _IN_OPEN): folder
            for folder in {path[: path.rfind("/") + 1] for path in self._paths}
        }
        self._is_complete = -1 not in (self._events, *self._folders)
        self._stopping = threading.Event()
        # The kernel's queue is short, so it is emptied all along.
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def stop(self) -> "list[str] | None":
        """The opened paths, or None if some may have been missed."""
        self._stopping.set()
        self._listener.join()
        if self._is_complete:
            self._take()
        with suppress(OSError):
            os.close(self._events)
        return sorted(self._opened) if self._is_complete else None

    def _listen(self) -> None:
        while self._is_complete and not self._stopping.is_set():
            select.select([self._events], [], [], 0.02)
            self._take()

    def _take(self) -> None:
        with suppress(BlockingIOError):
            while events := os.read(self._events, 1 << 20):
                at = 0
                while at < len(events):
                    watch, kind, _, size = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + size
                    if kind & _IN_Q_OVERFLOW:
                        self._is_complete = False
                    elif (
                        path := self._folders[watch] + os.fsdecode(events[at - size : at].rstrip(b"\0"))
                    ) in self._paths:
                        self._opened.add(path)
