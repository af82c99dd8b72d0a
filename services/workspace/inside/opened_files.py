"""Records which of the tree's files a set-up opens."""

import select
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from wakeline.services.workspace.inside.inotify import OPEN, OVERFLOW, Inotify


class OpenedFiles:
    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._opened: set[str] = set()
        self._is_complete = False
        self._closing = ExitStack()
        with suppress(OSError):
            self._inotify = Inotify()
            self._closing.callback(self._inotify.close)
            folders = {path[: path.rfind("/") + 1] for path in self._paths}
            self._folders = {self._inotify.watch(f"{root}/{folder}", OPEN): folder for folder in folders}
            self._is_complete = True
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
        self._closing.close()
        return sorted(self._opened) if self._is_complete else None

    def _listen(self) -> None:
        while self._is_complete and not self._stopping.is_set():
            select.select([self._inotify.descriptor], [], [], 0.02)
            self._take()

    def _take(self) -> None:
        for watch, kind, name in self._inotify.events():
            if kind & OVERFLOW:
                self._is_complete = False
            elif (path := self._folders[watch] + name) in self._paths:
                self._opened.add(path)
