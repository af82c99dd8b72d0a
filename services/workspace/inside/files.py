"""The workspace's files, and which of them differ from the tree that it is meant to hold."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedReader

from wakeline.services.workspace.inside.capture import Capture
from wakeline.services.workspace.inside.jobs import Job, Jobs

DELETED, LINK = "000000", "120000"
LISTING_SECONDS = 120
LISTING_BYTES = 256 * 1024 * 1024
Stamp = tuple[int, ...]


class TreeFiles:
    def __init__(self, jobs: Jobs, root: str, listing: str, algorithm: str, max_bytes: int) -> None:
        self._jobs = jobs
        self.root = root
        self._listing = listing
        self._algorithm = algorithm
        self._max_bytes = max_bytes
        self.expected: dict[str, list[str]] = {}
        self._hashed: dict[str, tuple[Stamp, list[str]]] = {}

    def trust(self) -> None:
        """The files were just checked out, so they need not be read to know what they hold."""
        for path, entry in self.expected.items():
            with suppress(OSError):
                if stamp := _stamp(os.lstat(f"{self.root}/{path}")):
                    self._hashed[path] = stamp, entry

    def paths(self) -> list[str]:
        """The paths of the tree, and of any other files that git does not ignore."""
        return sorted(self.expected.keys() | self._unignored(""))

    def work(self) -> dict[str, bool]:
        """By full path: True for each file that a step has recorded, and False for each that the next step would."""
        found = {f"{self.root}/{path}": True for path in self.expected}
        with suppress(OSError):
            new = self._unignored("") - self.expected.keys()
            found |= {f"{self.root}/{path}": False for path in new if self._describe(path)[1] <= self._max_bytes}
        return found

    def is_ignored(self, full: str) -> bool:
        path = full.removeprefix(f"{self.root}/")
        return path != full and path not in self.expected and path not in self._unignored("")

    def changes(self) -> list[tuple[str, str, int]]:
        """The path, mode and size of each file that is not as expected."""
        listing = self._start_listing("")
        real_folders: dict[str, bool] = {}
        # The tree's own files are looked at while git looks for others.
        known = list(self._changed(self.expected, real_folders))
        return sorted([*known, *self._changed(self._listed("", listing) - self.expected.keys(), real_folders)])

    def _changed(self, paths: Iterable[str], real_folders: dict[str, bool]) -> Iterator[tuple[str, str, int]]:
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
        digest = hashlib.new(self._algorithm, b"blob %d\0" % size)
        if mode == LINK:
            digest.update(os.fsencode(os.readlink(full)))
        else:
            with open_regular(full) as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
        return digest.hexdigest()

    def _unignored(self, folder: str) -> set[str]:
        return self._listed(folder, self._start_listing(folder))

    def _start_listing(self, folder: str) -> Job:
        """Lists with a read-only git folder that has no index, so that the agent's own `.git` makes no difference."""
        argv = ["git", "-C", f"{self.root}/{folder}", f"--git-dir={self._listing}", "--work-tree=."]
        environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        argv += ["ls-files", "-z", "--others", "--exclude-standard"]
        return self._jobs.start(argv, environ, Capture(LISTING_BYTES), stderr=False)

    def _listed(self, folder: str, job: Job) -> set[str]:
        self._jobs.wait(lambda: job.ended, LISTING_SECONDS)
        if job.exit_code != 0 or job.output.tail:
            self._jobs.kill(job)
            raise OSError(errno.EIO, "git could not list the workspace's files")
        paths: set[str] = set()
        for path in os.fsdecode(bytes(job.output.head)).split("\0")[:-1]:
            # git stops at a nested repository, whose files are the agent's work like any others.
            paths |= self._unignored(folder + path) if path.endswith("/") else {folder + path}
        return paths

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


def _stamp(status: os.stat_result) -> Stamp | None:
    """None for a file so fresh that it could change again within the same tick of the file system's clock."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    if time.time_ns() - status.st_ctime_ns < tick:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode
