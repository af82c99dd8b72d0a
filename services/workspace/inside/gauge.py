"""Keeps a sandbox within its limits by looking at it now and then, which takes no privilege and no control group."""

import os
from collections.abc import Collection
from contextlib import suppress

LOOK_SECONDS = 0.5


def excess(pids: Collection[int], memory_mb: int, processes: int) -> tuple[list[int], str]:
    """The processes to end, and the words for the output of their commands."""
    if len(pids) > processes:
        return list(pids), f"[Stopped: the sandbox had over {processes} processes (limits.processes).]"
    used = {pid: _private_bytes(pid) for pid in pids}
    if sum(used.values()) > memory_mb * 2**20:
        words = f"[The largest process was stopped: the sandbox used over {memory_mb} MB (limits.memory_mb).]"
        return [max(used, key=used.__getitem__)], words
    return [], ""


def _private_bytes(pid: int) -> int:
    with suppress(OSError, ValueError), open(f"/proc/{pid}/statm") as statm:
        resident, shared = map(int, statm.read().split()[1:3])
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
    return 0
