"""An outside agent's home folder: the files that hold its conversation, and links to what its commands need."""

import errno
import fnmatch
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

MAX_ENTRIES = 20_000
MAX_DEPTH = 12
SQLITE = b"SQLite format 3\0"
_JOURNALS = ("-wal", "-shm", "-journal")
_CACHES = {
    *(".cache", "cache", ".npm", "node_modules", "__pycache__", "site-packages", ".git", ".cargo", ".rustup", "go"),
    *(".m2", ".gradle", ".gem", ".bun", "pnpm", "uv"),
}


def link(home: str, usual: str, only: list[str] | None = None) -> None:
    """Links to each entry of the usual home folder that `home` lacks, so that toolchains find their files."""
    for entry in _entries(usual):
        own = os.path.join(home, entry.name)
        if only is not None and entry.name not in only:
            continue
        if not os.path.lexists(own):
            os.symlink(entry.path, own)
        elif entry.is_dir() and os.path.isdir(own):
            link(own, entry.path)


def stamps(home: str, patterns: list[str]) -> dict[str, list[int]]:
    """The size and times of each regular file that matches, or lies in a folder that does. No link is followed."""
    found = {}
    if os.path.realpath(home) != home:
        return {}
    for count, (path, status) in enumerate(_files(home, "", [each.replace("**/", "*") for each in patterns], False)):
        if count == MAX_ENTRIES:
            break
        found[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    # A database changes when its journal does. A reader too changes the shared memory.
    for path in list(found):
        with suppress(OSError):
            journal = os.lstat(f"{home}/{path}-wal")
            found[path] += [journal.st_size, journal.st_mtime_ns] if journal.st_size else []
    return {path: stamp for path, stamp in found.items() if not path.endswith(_JOURNALS)}


def _files(home: str, folder: str, patterns: list[str], is_wanted: bool) -> Iterator[tuple[str, os.stat_result]]:
    for entry in _entries(f"{home}/{folder}") if folder.count("/") <= MAX_DEPTH else ():
        path = folder + entry.name
        if not patterns and entry.name in _CACHES:
            continue
        matches = is_wanted or not patterns or any(fnmatch.fnmatchcase(path, each) for each in patterns)
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            if stat.S_ISREG(status.st_mode) and matches:
                yield path, status
            elif stat.S_ISDIR(status.st_mode) and (matches or any(_may_lead_to(path, each) for each in patterns)):
                yield from _files(home, f"{path}/", patterns, matches)


def _may_lead_to(folder: str, pattern: str) -> bool:
    fixed = pattern.replace("?", "*").replace("[", "*").partition("*")[0]
    return fixed.startswith(f"{folder}/") or (fixed != pattern and f"{folder}/".startswith(fixed))


def require_plain(path: str) -> None:
    if os.path.realpath(path) != path:
        raise OSError(errno.EINVAL, "It is a link")


def _entries(folder: str) -> list["os.DirEntry[str]"]:
    with suppress(OSError):
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    return []
