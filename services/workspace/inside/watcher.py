"""Learns from the kernel which paths were touched, so that a step need not look at the whole tree.

Every folder that can hold work is watched. Events only say where to look, and whatever they cannot vouch for means a
full scan. The kernel is silent on two kinds of write: through a memory map, for which there is `mapped_files`, and
through a hard link that is in an ignored folder or is gone again. So work is handed in only after a full scan.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from wakeline.services.workspace.inside import inotify
from wakeline.services.workspace.inside.ignore_rules import IgnoreRules

WATCH_LIMIT = "/proc/sys/fs/inotify/max_user_watches"
SMALLEST_LIMIT = 8192
SHARES = 4
"""A sandbox takes at most one of these shares of the user's watches, which other tasks and an editor need too."""
_WRITES = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE
_NAMES = inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO | inotify.MOVE_SELF


class InDoubt(Exception):
    """Something may have changed that the events do not show."""


class Watcher:
    def __init__(self, root: str, rules: IgnoreRules) -> None:
        self._root = root
        self._rules = rules
        self._max_watches = _watch_limit() // SHARES
        self._inotify: inotify.Inotify | None = None
        with suppress(OSError):
            self._inotify = inotify.Inotify()
        self._prefixes: dict[int, str] = {}
        """By watch: what the paths in its folder start with."""
        self._tracked_folders: set[str] = set()
        self._is_complete = False

    def restart(self, tracked: Iterable[str]) -> None:
        """Watches the folders that are there now. A full scan must follow."""
        if self._inotify is None:
            return
        self._tracked_folders = _folders_of(tracked)
        earlier, self._prefixes, self._is_complete = self._prefixes, {}, False
        with suppress(InDoubt, OSError):
            self._explore(self._watch(""), lambda _: True)
            self._is_complete = True
        for watch in earlier.keys() - self._prefixes.keys() if self._inotify else ():
            self._inotify.forget(watch)

    def touched(self, is_work: Callable[[str], bool]) -> tuple[set[str], bool]:
        """The paths that were touched since the last call, and whether no other can have changed.

        If so, they include no ignored file. `is_work` says which files count whatever git ignores.
        """
        paths = self._named_by_events()
        if self._is_complete:
            with suppress(InDoubt, OSError):
                return self._work_among(paths, is_work), True
        return paths, False

    def _named_by_events(self) -> set[str]:
        paths = set()
        for watch, kind, name in self._inotify.events() if self._inotify else ():
            if (prefix := self._prefixes.get(watch)) is None:
                self._is_complete &= not kind & inotify.OVERFLOW
            elif name:
                paths.add(prefix + name)
            elif kind & inotify.WATCH_GONE and prefix:
                del self._prefixes[watch]
            else:
                # The folder itself was moved or has other permissions, which changes all that is below it.
                self._is_complete = False
        return paths

    def _work_among(self, paths: set[str], is_work: Callable[[str], bool]) -> set[str]:
        if any(map(holds_ignore_rules, paths)):
            raise InDoubt
        present = {path: stat.S_ISDIR(status.st_mode) for path in paths if (status := self._status(path))}
        files, ignored = self._explore(present, is_work)
        if any((status := self._status(path)) and status.st_nlink > 1 for path in files):
            raise InDoubt  # The file has another name, for which no event came.
        return files - ignored | set(filter(is_work, paths))

    def _explore(self, level: dict[str, bool], is_work: Callable[[str], bool]) -> tuple[set[str], set[str]]:
        """Watches the folders, which `level` marks True, and all below them that are not ignored.

        Returns the files that it met, and the paths that are ignored.
        """
        files, ignored = set(), set[str]()
        level.pop(".git", None)
        while level:
            if any(path.endswith("/.git") for path in level):
                raise InDoubt  # A nested repository has ignore rules of its own.
            ignored |= self._rules.ignored(
                [
                    path
                    for path, is_folder in level.items()
                    if not (path in self._tracked_folders if is_folder else is_work(path))
                ]
            )
            below = {}
            for path, is_folder in level.items():
                if not is_folder:
                    files.add(path)
                elif path not in ignored:
                    with suppress(FileNotFoundError, NotADirectoryError):  # Its parent's watch has seen it go.
                        below.update(self._watch(f"{path}/"))
            level = below
        return files, ignored

    def _watch(self, prefix: str) -> dict[str, bool]:
        """Returns what is in the folder. The watch comes first, so that no file is made unseen in between."""
        assert self._inotify
        folder = f"{self._root}/{prefix}".removesuffix("/")
        try:
            if len(self._prefixes) >= self._max_watches:
                raise OSError(errno.ENOSPC, "The tree has too many folders")
            watch = self._inotify.watch(folder, _WRITES | _NAMES | inotify.ONLY_A_REAL_FOLDER)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                # Some of the watches are of no use here, and others can use them all.
                self._inotify.close()
                self._inotify, self._is_complete = None, False
            raise
        if self._prefixes.setdefault(watch, prefix) != prefix:
            raise InDoubt
        with os.scandir(folder) as entries:
            return {prefix + entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}

    def _status(self, path: str) -> "os.stat_result | None":
        try:
            return os.lstat(f"{self._root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None


def holds_ignore_rules(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def _watch_limit() -> int:
    with suppress(OSError, ValueError), open(WATCH_LIMIT, "rb") as limit:
        return int(limit.read())
    return SMALLEST_LIMIT
