"""One copy of a large base, which all of a session's sandboxes see through overlays. Most methods block.

No sandbox can write to it. A workspace's own folder holds only what differs, so it is quick to make and to delete. The
copy outlasts the session, and the repository's next session moves it to its own base.
"""

import errno
import os
import stat
import threading
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.kit.paths import is_large, parent, upwards
from wakeline.services.workspace import folders
from wakeline.services.workspace.git.clone import ON_ALL_CORES
from wakeline.services.workspace.git.listings import SUBMODULE, Entry
from wakeline.services.workspace.inside import inotify
from wakeline.services.workspace.local.dependencies import regular_files
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.local.user_checkout import folders_of

_CHANGES = inotify.MODIFY | inotify.DELETE | inotify.MOVED_FROM


class WatchedCopy:
    """A folder with the base's `files` and their `index`.

    It is in the cache, which a user may delete at any time. To a sandbox, that would look like deleted files.
    """

    def __init__(self, folder: Path, tracked_folders: Iterable[str], events: inotify.Inotify) -> None:
        self.folder = folder
        self._events = events
        self._index = (folder / "index").stat()
        for each in tracked_folders:
            events.watch(f"{folder}/files/{each}", _CHANGES)

    def is_intact(self) -> bool:
        """Takes microseconds, however large the tree."""
        with suppress(OSError):
            return os.path.samestat(self._index, (self.folder / "index").stat()) and not self._events.waiting_bytes()
        return False


class SharedCheckout:
    def __init__(self, host: HostEnvironment) -> None:
        self._host = host
        self._clone = host.checkout.clone
        self.tree = self._clone.repository.base_tree
        self.cache_folder = self._clone.cache / "checkouts"
        self._lock = threading.Lock()
        self._held = ExitStack()
        self._copy: WatchedCopy | None = None
        self._has_begun = self._is_given_up = False

    @property
    def is_usable(self) -> bool:
        """cargo goes by files' times, and would take another session's later build for one of these files."""
        host = self._host
        is_wanted = is_large(host.checkout.tracked) and not host.build_caches.targets and not self._is_given_up
        return is_wanted and host.confined and host.has_overlays

    def give_up(self) -> None:
        """For a machine on which sharing turns out not to work. From now on, each sandbox gets a whole copy."""
        self._is_given_up = True

    def open(self, session: Path) -> WatchedCopy:
        """The copy is under `session` unless the kept one can be had. One that is damaged is replaced."""
        with self._lock:
            if self._copy is None or not self._copy.is_intact():
                kept = None if self._has_begun else self._take_the_kept_one()
                self._has_begun = True
                self._fill(folder := kept or session / folders.SHARED_CHECKOUT / uuid.uuid4().hex)
                self._copy = self._watched(folder)
            return self._copy

    def _watched(self, folder: Path) -> WatchedCopy:
        try:
            with ExitStack() as stack:
                events = stack.enter_context(closing(inotify.Inotify()))
                copy = WatchedCopy(folder, self._host.checkout.folders, events)
                self._held.push(stack.pop_all())
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EMFILE):
                self.give_up()
            raise
        if self._git(folder, folder / "index").run("ls-files", "--deleted"):
            raise OSError(f"{folder} was deleted while it was written")
        return copy

    def close(self) -> None:
        self._held.close()

    def is_newer_than_builds(self, folder: Path) -> bool:
        """The user's build output is copied with its times, and a build must find every source newer."""
        built = (file for source in self._host.generated.values() for file in regular_files(source))
        return max((file.stat().st_mtime_ns for file in built), default=0) < (folder / "begun").stat().st_mtime_ns

    def _take_the_kept_one(self) -> Path | None:
        if self._host.is_future_hidden:
            return None  # The files' times would show which of them a later commit changes.
        folder = self.cache_folder / digest_of(bytes(self._host.root))[:16]
        with suppress(BlockingIOError):
            self._held.enter_context(folders.occupied(folder, alone=True))
            return folder
        return None

    def _fill(self, folder: Path) -> None:
        with suppress(GitFailed, FileNotFoundError):
            index = (folder / "index").rename(folder / uuid.uuid4().hex)
            if self.is_newer_than_builds(folder):
                return self._move_to_the_base(folder, index)
        for leftover in folder.glob("*"):
            folders.remove_folder(leftover)
        (folder / "files").mkdir(parents=True)
        (folder / "begun").touch()
        return self._move_to_the_base(folder, folder / uuid.uuid4().hex)

    def _move_to_the_base(self, folder: Path, index: Path) -> None:
        """git also writes again any file that was damaged. Meanwhile there is no `index`, in case this is cut off."""
        git = self._git(folder, index)
        git.run(*ON_ALL_CORES, "read-tree", "--reset", "-u", self.tree)
        git.run("clean", "-ffdxq")  # A stray file would show in every sandbox, and pass for an agent's work.
        index.rename(folder / "index")

    def _git(self, folder: Path, index: Path) -> Git:
        return self._clone.git.using(GIT_INDEX_FILE=str(index), GIT_WORK_TREE=str(folder / "files"))

    def lay_out(self, entries: Mapping[str, Entry], upper: Path, mounted: Iterable[str]) -> dict[str, Entry]:
        """Fills an empty folder which, laid over the base, shows `entries`. Returns the files to write there.

        It gets every folder, so that the host can put dependencies and build output where it would in a whole copy.
        A folder that holds one of `mounted` gets its own files, since `folder_renames` could not move that mount.
        """
        checkout, wanted = self._host.checkout, folders_of(entries)
        apart = wanted.intersection(map(checkout.owner, mounted)) - {""}
        base = dict(checkout.tracked)
        for path in {path for folder in apart for path in checkout.under(folder)}:
            del base[path]
        wanted |= {path for path, entry in entries.items() if entry.mode == SUBMODULE}
        for folder in sorted(wanted & checkout.folders - {""}):
            os.mkdir(f"{upper}/{folder}")  # noqa: PTH102 - pathlib would double the time that this takes.
        for folder in apart:
            os.setxattr(upper / folder, "user.overlay.opaque", b"y")
        for path in {_outermost_gone(path, wanted) for path in base.keys() - entries.keys() - wanted} - entries.keys():
            os.mknod(upper / path, stat.S_IFCHR, 0)  # To an overlay, this says that the path is deleted.
        return {path: entry for path, entry in entries.items() if base.get(path) != entry}


def _outermost_gone(path: str, remaining_folders: set[str]) -> str:
    return next(each for each in upwards(path) if parent(each) in remaining_folders)
