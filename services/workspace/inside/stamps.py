"""The files that patterns name, ignored or not, each with what changes when it is written."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

_NOT_SEARCHED = {".git", "node_modules"}


def stamps(patterns: list[str]) -> dict[str, list[int]]:
    """The size comes first. A folder stands for the XML files in it."""
    found = {}
    for pattern in patterns:
        for path in _matches("/" if pattern.startswith("/") else ".", list(filter(None, pattern.split("/")))):
            for file in _matches(path, ["*.xml"]) if os.path.isdir(path) else [path]:
                with suppress(OSError):
                    status = os.stat(file)
                    found[os.path.normpath(file)] = [status.st_size, status.st_mtime_ns, status.st_ino]
    return found


def _matches(path: str, parts: list[str]) -> Iterator[str]:
    if not parts:
        yield path
    elif parts[0] == "**":
        for folder, inside, _ in os.walk(path):
            inside[:] = [name for name in inside if name not in _NOT_SEARCHED]
            yield from _matches(folder, parts[1:])
    elif os.path.exists(exact := os.path.join(path, parts[0])):
        yield from _matches(exact, parts[1:])
    elif not {"*", "?", "["}.isdisjoint(parts[0]):
        with suppress(OSError):
            for name in os.listdir(path):
                if fnmatchcase(name, parts[0]):
                    yield from _matches(os.path.join(path, name), parts[1:])
