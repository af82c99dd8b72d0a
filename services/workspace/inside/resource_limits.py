"""Keeps a sandbox within its limits by looking at it now and then, which takes no privilege and no control group."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress

POLL_SECONDS = 0.5
SHARED_MEMORY = "/dev/shm"


def excess(pids: Collection[int], memory_mb: int, processes: int) -> tuple[list[int], str]:
    """The processes to end, and the words for the output of their commands."""
    if len(pids) > processes:
        return list(pids), f"[Stopped: the sandbox had over {processes} processes (limits.processes).]"
    used = {pid: _resident_bytes(pid) for pid in pids}
    # Files in memory may be mapped too, and must not count twice.
    shared = max([_bytes_in_files(pids), *(shared for _, shared in used.values())])
    if used and sum(private for private, _ in used.values()) + shared > memory_mb * 2**20:
        message = f"[The largest process was stopped: the sandbox used over {memory_mb} MB (limits.memory_mb).]"
        return [max(used, key=lambda pid: sum(used[pid]) + _bytes_in_anonymous_files([pid]))], message
    return [], ""


def empty_shared_memory(memory_mb: int) -> str:
    """If it has over half of the memory, which only an old bubblewrap lets happen. Gives the words for the agent."""
    if _bytes_in_shared_memory() <= memory_mb * 2**20 // 2:
        return ""
    for folder, _, names in os.walk(SHARED_MEMORY):
        for name in names:
            with suppress(OSError):
                os.unlink(f"{folder}/{name}")
    return f"[{SHARED_MEMORY} was emptied: it held over half of the sandbox's {memory_mb} MB (limits.memory_mb).]"


def unnamed_files(pids: Collection[int]) -> list[os.stat_result]:
    """Those that are open, and in no folder."""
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
