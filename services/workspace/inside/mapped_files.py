"""Files that a process can write through a memory map, which gives no event and may leave their times as they were."""

import os
from collections.abc import Iterable
from contextlib import suppress


def mapped_files(processes: Iterable[int], root: str) -> set[str]:
    """Their paths below `root`."""
    found, start = set(), os.fsencode(f" {root}/").replace(b"\n", b"\\012")
    for pid in processes:
        with suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
            for row in maps:
                if start in row and row.split(None, 2)[1] in (b"-w-s", b"rw-s", b"rwxs"):
                    found.add(os.fsdecode(row.partition(start)[2][:-1].replace(b"\\012", b"\n")))
    return found
