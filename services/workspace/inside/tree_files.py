"""The workspace's files, and which of them differ from the tree that it is meant to hold."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from wakeline.services.workspace.inside.digests import new_digest
from wakeline.services.workspace.inside.files import open_regular, read, remove, write
from wakeline.services.workspace.inside.ignore_rules import IgnoreRules
from wakeline.services.workspace.inside.mapped_files import mapped_files
from wakeline.services.workspace.inside.moves import moved_in_the_index, places_after_moves
from wakeline.services.workspace.inside.watcher import Watcher, holds_ignore_rules

DELETED, LINK = "000000", "120000"
Stamp = tuple[int, ...]
Row = tuple[str, str, int]
"""A path, a mode and a size."""


class TreeFiles:
    def __init__(
        self, rules: IgnoreRules, processes: Callable[[], Iterable[int]], root: str, algorithm: str, max_bytes: int
    ) -> None:
        self._rules = rules
        self._processes = processes
        self.root = root
        self._algorithm = algorithm
        self._max_bytes = max_bytes
        self.expected: dict[str, list[str]] = {}
        self._hashed: dict[str, tuple[Stamp, list[str]]] = {}
        self._watcher: Watcher | None = None
        self._differing: dict[str, Row] = {}
        """What the last look found. A file that stays left out is not looked at again until it is touched."""
        self._suspects: set[str] = set()
        """The paths to look at next, apart from those that the watcher names."""
        self._needs_a_scan = True
        self._linked: set[str] = set()
        """Files with a second name, under which they can be changed."""
        self._mapped: set[str] = set()
        """Files that were mapped at the last look. On an overlay, no event comes even when the map is closed."""
        self._index_stamp: Stamp | None = None
        """That of the agent's git index when all files were last there. While it stays so, `git mv` has not run."""

    def expect(self, entries: dict[str, list[str]]) -> None:
        """Sets files, by mode and blob id, against which `changes` compares the folder."""
        for path, entry in entries.items():
            self._needs_a_scan |= self._differing.pop(path, None) is None
            if entry[0] != DELETED:
                self.expected[path] = entry
                self._suspects.add(path)
                continue
            self.expected.pop(path, None)
            self._suspects.discard(path)
            self._needs_a_scan = self._needs_a_scan or self._describe(path)[0] is not None

    def watch(self, *, is_fresh: bool) -> None:
        """Fresh files were just checked out, so they need not be read to know what they hold."""
        self._watcher = Watcher(self.root, self._rules)
        trusted = {}
        for path, entry in self.expected.items() if is_fresh else ():
            with suppress(OSError):
                if (status := os.lstat(f"{self.root}/{path}")).st_nlink == 1 and (stamp := _stamp(status)):
                    trusted[path] = stamp, entry
        self._hashed |= trusted
        self._needs_a_scan = True
        with suppress(OSError):
            self._find_suspects()
            self._suspects -= trusted.keys()
            self.changes()

    def paths(self) -> list[str]:
        """The paths of the tree, and of any other files that git does not ignore."""
        return sorted([*self.expected, *self._new_paths()])

    def work(self) -> dict[str, bool]:
        """By full path: True for each file that a step has recorded, and False for each that the next step would."""
        found = {f"{self.root}/{path}": True for path in self.expected}
        with suppress(OSError):
            # Not through `changes`, which a breach of the disk limit may have interrupted.
            new = self._rules.unignored() - self.expected.keys()
            found |= {f"{self.root}/{path}": False for path in new if self._describe(path)[1] <= self._max_bytes}
        return found

    def is_ignored(self, full: str) -> bool:
        path = full.removeprefix(f"{self.root}/")
        return path != full and path not in self.expected and path not in self._new_paths()

    def changes(self, *, full_scan: bool = False) -> list[Row]:
        """Each file that is not as expected."""
        self._needs_a_scan |= full_scan or any(map(holds_ignore_rules, self._linked))
        self._find_suspects()
        self._linked = set()
        found = {row[0]: row for row in self._changed(self._suspects)}
        self._differing = {path: row for path, row in self._differing.items() if path not in self._suspects} | found
        if moved := {row[0]: row for row in self._changed(self._moved_to_ignored_paths())}:
            self._differing |= moved
            self._needs_a_scan = True  # They may be in folders that are not watched yet.
        self._suspects = set(self._linked)
        return sorted(self._differing.values())

    def _moved_to_ignored_paths(self) -> set[str]:
        """Where the missing files may be now."""
        gone = {path: self.expected[path][1] for path, mode, _ in self._differing.values() if mode == DELETED}
        found = set(places_after_moves(gone, self._differing.keys() - self.expected.keys()) if gone else ())
        with suppress(OSError):  # The agent may have deleted or damaged its git folder.
            stamp = _stamp(os.lstat(index := f"{self.root}/.git/index"))
            if not gone:
                self._index_stamp = stamp
            elif stamp is None or stamp != self._index_stamp:
                listed = self._rules.listed_in(index)
                left = {path: blob for path, blob in gone.items() if path not in listed}
                found |= moved_in_the_index(left, {path: listed[path] for path in listed.keys() - self.expected.keys()})
        return {path for path in found if path not in self.expected and path not in self._differing}

    def _new_paths(self) -> set[str]:
        paths = (path for path, _, _ in self.changes()) if self._watcher else self._rules.unignored()
        return {path for path in paths if path not in self.expected}

    def _find_suspects(self) -> None:
        # If this fails halfway, the events that it took are lost.
        needs_a_scan, self._needs_a_scan = self._needs_a_scan, True
        touched, is_all = self._watcher.touched(self._is_work) if self._watcher else (set[str](), False)
        earlier, self._mapped = self._mapped, mapped_files(self._processes(), self.root)
        touched |= self.expected.keys() & (earlier | self._mapped)
        for path in touched:
            self._hashed.pop(path, None)
        if is_all and not needs_a_scan:
            self._suspects |= touched
        else:
            if self._watcher:
                self._watcher.restart(self.expected)
            self._suspects, self._differing = self.expected.keys() | self._rules.unignored(), {}
        self._needs_a_scan = False

    def _is_work(self, path: str) -> bool:
        return path in self.expected or path in self._suspects or path in self._differing

    def _changed(self, paths: Iterable[str]) -> Iterator[Row]:
        real_folders: dict[str, bool] = {}
        for path in paths:
            folder = path.rpartition("/")[0]
            if folder not in real_folders:
                full = os.path.normpath(f"{self.root}/{folder}")
                real_folders[folder] = os.path.realpath(full) == full
            entry, size = self._describe(path) if real_folders[folder] else (None, 0)
            if entry != self.expected.get(path):
                yield path, entry[0] if entry else DELETED, size

    def _describe(self, path: str) -> tuple[list[str] | None, int]:
        full = f"{self.root}/{path}"
        try:
            status = os.lstat(full)
        except (FileNotFoundError, NotADirectoryError):
            return None, 0
        except PermissionError:
            return ["100644", "unreadable"], 0
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            self._linked.add(path)
        stamp = _stamp(status)
        if path in self._hashed and self._hashed[path][0] == stamp:
            return self._hashed[path][1], status.st_size
        if stat.S_ISLNK(status.st_mode):
            mode = LINK
        elif stat.S_ISREG(status.st_mode):
            mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
        else:
            return None, 0
        entry = [mode, "unknown"]
        if path in self.expected:
            with suppress(OSError):
                entry[1] = self._blob_id(full, mode, status.st_size)
            if stamp:
                self._hashed[path] = stamp, entry
        return entry, status.st_size

    def _blob_id(self, full: str, mode: str, size: int) -> str:
        digest = new_digest(self._algorithm, size)
        digest.update(b"blob %d\0" % size)
        if mode == LINK:
            digest.update(os.fsencode(os.readlink(full)))
        else:
            with open_regular(full) as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
        return str(digest.hexdigest())

    def content(self, path: str, mode: str, size: int) -> bytes:
        """`size` is what the host has agreed to take. The file may have grown since."""
        full = f"{self.root}/{path}"
        return os.fsencode(os.readlink(full)) if mode == LINK else read(full, max(size, self._max_bytes))

    def put(self, path: str, mode: str, content: bytes) -> None:
        """Make a path what the tree says, whatever is in the way."""
        full = self.root
        for part in path.split("/")[:-1]:
            full = f"{full}/{part}"
            if os.path.islink(full) or not os.path.isdir(full):
                if mode == DELETED:
                    return
                remove(full)
                os.mkdir(full)
        remove(full := f"{self.root}/{path}")
        if mode == LINK:
            os.symlink(content, os.fsencode(full))
        elif mode != DELETED:
            write(full, content)
            os.chmod(full, 0o755 if mode == "100755" else 0o644)
        else:
            with suppress(OSError):
                os.removedirs(os.path.dirname(full))


def _stamp(status: os.stat_result) -> Stamp | None:
    """None for a file so fresh that it could change again within the same tick of the file system's clock."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    if time.time_ns() - status.st_ctime_ns < tick:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode
