"""Keeps a sandbox within its memory, process and disk limits by polling, which needs no privilege, cgroup or quota."""

import operator
import os
import resource
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

POLL_SECONDS = 0.5
SHARED_MEMORY = "/dev/shm"
MB = 2**20
MIN_FREE_BYTES = 16 * MB
RESERVE_BYTES = 256 * MB
"""What a sandbox must leave free. On a disk with less, it must leave more than it takes."""
SLACK_BYTES = MB
FASTEST_BYTES_A_SECOND = 4000 * MB
MIN_POLL_SECONDS = 0.004
SMALL_DISK_BYTES = 4000 * MB
MAX_NAMED = 3
RECENT_NS = 10**9


def excess(pids: Collection[int], memory_mb: int, processes: int) -> tuple[list[int], str]:
    """The processes to kill, and the message to add to their commands' output."""
    if len(pids) > processes:
        return list(pids), f"[Stopped: the sandbox had over {processes} processes (limits.processes).]"
    used = {pid: _resident_bytes(pid) for pid in pids}
    # Files in memory may be mapped too, and must not count twice.
    shared = max([_bytes_in_files(pids), *(shared for _, shared in used.values())])
    if used and sum(private for private, _ in used.values()) + shared > memory_mb * MB:
        message = f"[The largest process was stopped: the sandbox used over {memory_mb} MB (limits.memory_mb).]"
        return [max(used, key=lambda pid: sum(used[pid]) + _bytes_in_anonymous_files([pid]))], message
    return [], ""


def empty_shared_memory(memory_mb: int) -> str:
    """Empties /dev/shm if it holds over half the memory, as an old bubblewrap allows. Returns the agent's message."""
    if _bytes_in_shared_memory() <= memory_mb * MB // 2:
        return ""
    for folder, _, names in os.walk(SHARED_MEMORY):
        for name in names:
            with suppress(OSError):
                os.unlink(f"{folder}/{name}")
    return f"[{SHARED_MEMORY} was emptied: it held over half of the sandbox's {memory_mb} MB (limits.memory_mb).]"


def unnamed_files(pids: Collection[int]) -> list[os.stat_result]:
    """The files that these processes hold open and that are in no folder."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    status = os.stat(f"/proc/{pid}/fd/{name}")
                    if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                        found[status.st_dev, status.st_ino] = status
    return list(found.values())


def _bytes_in_files(pids: Collection[int]) -> int:
    return _bytes_in_shared_memory() + _bytes_in_anonymous_files(pids) if pids else 0


def _bytes_in_shared_memory() -> int:
    with suppress(OSError):
        shared = os.statvfs(SHARED_MEMORY)
        return (shared.f_blocks - shared.f_bfree) * shared.f_frsize
    return 0


def _bytes_in_anonymous_files(pids: Collection[int]) -> int:
    """All that `memfd_create` makes are on one device."""
    with suppress(OSError, AttributeError), open(os.memfd_create("sample")) as sample:
        device = os.fstat(sample.fileno()).st_dev
        return sum(file.st_blocks * 512 for file in unnamed_files(pids) if file.st_dev == device)
    return 0


def _resident_bytes(pid: int) -> tuple[int, int]:
    """Its private memory, and the shared memory that it has mapped."""
    with suppress(OSError, ValueError, KeyError), open(f"/proc/{pid}/status", "rb") as status:
        sizes = {line.split()[0]: int(line.split()[1]) * 1024 for line in status if line.startswith(b"Rss")}
        return sizes[b"RssAnon:"], sizes[b"RssShmem:"]
    return 0, 0


class Written:
    def __init__(self, size: int, changed_ns: int, path: str) -> None:
        self.size, self.changed_ns, self.path = size, changed_ns, path


def allowance(room: int) -> int:
    """How much a sandbox may hold, of the `room` that there would be without it."""
    return max(room - RESERVE_BYTES, (room - MIN_FREE_BYTES) // 2, SLACK_BYTES)


class DiskLimit:
    """Watches the free space, which is cheap, and counts files only when enough has gone to break a limit.

    `places` has the folders that take the sandbox's writes, each with the path at which commands see it.
    """

    def __init__(self, places: Mapping[str, str], disk_mb: int, work: Callable[[], Mapping[str, bool]]) -> None:
        """`work` gives the files that are someone's work, each with whether a step has recorded it."""
        self._places = places
        self._limit = disk_mb * MB
        self._work = work
        self._since_ns = time.time_ns()
        # The places can be on several disks, as a pod's volumes are.
        writable = [folder for folder in places if os.access(folder, os.W_OK)] or list(places)[:1]
        self._watched = [os.open(folder, os.O_PATH) for folder in writable]
        self._spaces = self._free_now()
        self._counted = self._gone = 0
        self._excused = 0
        """The bytes it held when something else took most of the space. They count only against `disk_mb`."""
        self.caps_files = False
        self.lacked_room = False
        """The last writer was stopped because the disk was nearly full, and not because of `disk_mb`."""

    def may_be_over(self) -> bool:
        before, self._spaces = self._spaces, self._free_now()
        self._gone += max(0, *map(operator.sub, before, self._spaces))
        return self._gone > SLACK_BYTES // 4 and self._headroom(self._counted + self._gone) < 0

    @property
    def safe_seconds(self) -> float:
        return max(self._headroom(self._counted + self._gone) / FASTEST_BYTES_A_SECOND, MIN_POLL_SECONDS)

    def is_over(self, pids: Collection[int]) -> bool:
        """Counts the files, and says whether they break a limit. The processes must be stopped meanwhile."""
        device = os.stat(next(iter(self._places))).st_dev
        unnamed = sum(file.st_blocks * 512 for file in unnamed_files(pids) if file.st_dev == device)
        recently = time.time_ns() - RECENT_NS
        files = list(self._files())
        held, self._spaces = unnamed + sum(file.size for file in files), self._free_now()
        if (grown := held - self._counted) < self._gone // 2:
            being_written = unnamed + sum(file.size for file in files if file.changed_ns > recently)
            self._excused = max(self._excused, held - min(being_written, grown))
        self._counted, self._gone, self._excused = held, 0, min(self._excused, held)
        return self._headroom(held) < 0

    def make_room(self, began_ns: int) -> str:
        """Deletes the stopped commands' temporary files, and more only if needed. Returns the agent's message."""
        allowed = self._counted + self._headroom(self._counted)
        self.lacked_room = allowed < self._limit
        work = self._work()
        files = sorted(self._files(), key=lambda file: (file.path in work, file.changed_ns < began_ns, -file.size))
        held, deleted = sum(file.size for file in files), []
        for file in (each for each in files if not work.get(each.path)):
            is_spare = file.changed_ns >= began_ns and file.path not in work
            if held <= (allowed // 4 if is_spare else allowed):
                break
            with suppress(OSError):
                os.unlink(file.path)
                held -= file.size
                deleted.append(file.path)
        self._counted, self._spaces = held, self._free_now()
        why = "all that this disk can spare" if self.lacked_room else "limits.disk_mb"
        more = f" and {len(deleted) - MAX_NAMED} more" if len(deleted) > MAX_NAMED else ""
        gone = f" To make room, these were deleted: {', '.join(deleted[:MAX_NAMED])}{more}." if deleted else ""
        return f"[Stopped: the sandbox wrote over {allowed // MB} MB of files ({why}).{gone} Write less.]"

    def explain_cap(self) -> str:
        self.lacked_room = True
        return (
            f"[Stopped: a file may have {allowance(self._free) // MB} MB (all that this disk can spare). Write less.]"
        )

    @contextmanager
    def file_size_cap(self) -> Iterator[None]:
        """Caps file sizes for what starts meanwhile, only on a disk that one call could fill: it hits sparse files."""
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        if self._free < SMALL_DISK_BYTES and usual[0] == resource.RLIM_INFINITY:
            self.caps_files = True
            resource.setrlimit(resource.RLIMIT_FSIZE, (allowance(self._free) + 2 * SLACK_BYTES, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    def _headroom(self, held: int) -> int:
        own = max(held - self._excused, 0)
        return min(allowance(self._free + own) - own, self._limit - held)

    @property
    def _free(self) -> int:
        return min(self._spaces)

    def _free_now(self) -> list[int]:
        return [disk.f_bavail * disk.f_frsize for disk in map(os.fstatvfs, self._watched)]

    def _files(self) -> Iterator[Written]:
        """The files written since the sandbox started. A file's size is shared among its hard links."""
        unread = list(self._places.items())
        while unread:
            folder, seen_as = unread.pop()
            with suppress(OSError):
                if not os.access(folder, os.R_OK | os.X_OK):
                    os.chmod(seen_as, stat.S_IRWXU)
                for entry in list(os.scandir(folder)):
                    status, path = entry.stat(follow_symlinks=False), os.path.join(seen_as, entry.name)
                    if is_folder := stat.S_ISDIR(status.st_mode):
                        unread.append((entry.path, path))
                    if status.st_ctime_ns >= self._since_ns:
                        names = 1 if is_folder else status.st_nlink or 1
                        yield Written(status.st_blocks * 512 // names, status.st_ctime_ns, path)
