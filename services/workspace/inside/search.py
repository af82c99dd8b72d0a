"""Finds files by pattern: the Glob and Grep tools, and the test reports that a run has written."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from wakeline.services.workspace.inside.files import read
from wakeline.services.workspace.inside.tree_files import TreeFiles

MAX_SEARCHED_BYTES = 10_000_000
_NOT_SEARCHED = {".git", "node_modules"}
_CHOICES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_ESCAPE_OR_BRACKETS = re.compile(r"\\([][(){}*?,+@!$ ])|\[+[^][/]+\]+")
_NOTEBOOK_DATA = re.compile(r'\s*"([\w.+-]+/[\w.+-]+": "[A-Za-z0-9+/]{60}|[A-Za-z0-9+/]{76}\\n",$)')


def select(files: TreeFiles, place: str, pattern: str | None) -> list[str]:
    """The files at or under `place` that match. A pattern with no slash matches a name at any depth."""
    os.stat(place)
    if not os.path.isdir(place):
        return [place]
    prefix = place.rstrip("/") + "/"
    paths = [full for path in files.paths() if (full := f"{files.root}/{path}").startswith(prefix)]
    # A folder that git ignores, such as a dependency, is searched when it is asked for by name.
    paths = paths or sorted(
        f"{folder}/{name}" for folder, _, names in os.walk(place) for name in names if name != ".git"
    )
    if pattern:
        within = [path[len(prefix) :] for path in paths]
        pattern = re.sub(rf"(^|(?<=[{{,])){re.escape(prefix)}", "", pattern)
        found = _matching(within, pattern, "\0".join(within))
        if not found and not {"[", "{"}.isdisjoint(pattern):
            found = _matching(within, pattern, "")
        paths = [prefix + path for path in found]
    return [path for path in paths if os.path.lexists(path)]


def _matching(paths: list[str], pattern: str, names: str) -> list[str]:
    """Brackets and braces stand for themselves if they are escaped or if `names` has them, as with `app/[locale]`."""

    def escaped(found: re.Match[str]) -> str:
        if found[1]:
            return f"[{found[1]}]" if found[1] in "[*?" else found[1]
        return found[0].replace("[", "[[]") if found[0] in names else found[0]

    wanted = [_parts(_ESCAPE_OR_BRACKETS.sub(escaped, each)) for each in _expand_braces(pattern, names)]
    return [path for path in paths if any(_matches(path.split("/"), each) for each in wanted)]


def grep(paths: list[str], pattern: re.Pattern[str], context: int, root: str) -> Iterator[str]:
    for path in paths:
        with suppress(OSError):
            content = read(path, MAX_SEARCHED_BYTES)
            if b"\0" in content:
                continue
            lines = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
            if path.lower().endswith(".ipynb"):
                lines = [_notebook_line(line) for line in lines]
            hits = {index for index, line in enumerate(lines) if pattern.search(line)}
            near = {index for hit in hits for index in range(max(hit - context, 0), min(hit + context + 1, len(lines)))}
            for index in sorted(near):
                sign = ":" if index in hits else "-"
                yield f"{as_named(path, root)}{sign}{index + 1}{sign}{lines[index]}"


def as_named(path: str, root: str) -> str:
    """From the working directory, unless the file is outside the repository."""
    return os.path.relpath(path) if path.startswith(f"{root}/") else path


def _notebook_line(line: str) -> str:
    """A line of a notebook's JSON as its text, which Read shows under the same number. Base64 is not searched."""
    if _NOTEBOOK_DATA.match(line):
        return ""
    with suppress(ValueError):
        if line.lstrip().startswith('"'):
            (text,) = str(json.loads(line.rstrip(", "))).splitlines()
            return text.encode(errors="replace").decode()
    return line


def _expand_braces(pattern: str, names: str) -> list[str]:
    for found in _CHOICES.finditer(pattern):
        if found[0] not in names:
            start, end = pattern[: found.start()], pattern[found.end() :]
            return [each for choice in found[1].split(",") for each in _expand_braces(start + choice + end, names)]
    return [pattern]


def _parts(pattern: str) -> list[str]:
    return [part for part in pattern.split("/") if part not in ("", ".")] if "/" in pattern else ["**", pattern]


def _matches(path: list[str], pattern: list[str]) -> bool:
    if not path or not pattern:
        return not path and not pattern
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(path[skip:], pattern[1:]) for skip in range(len(path)))
    return fnmatchcase(path[0], pattern[0]) and _matches(path[1:], pattern[1:])


def stamps(patterns: list[str]) -> dict[str, list[int]]:
    """The size, time and inode of each matching file, ignored or not. A folder stands for the XML files in it."""
    found = {}
    for pattern in patterns:
        for path in _expand_glob("/" if pattern.startswith("/") else ".", list(filter(None, pattern.split("/")))):
            for file in _expand_glob(path, ["*.xml"]) if os.path.isdir(path) else [path]:
                with suppress(OSError):
                    status = os.stat(file)
                    found[os.path.normpath(file)] = [status.st_size, status.st_mtime_ns, status.st_ino]
    return found


def _expand_glob(path: str, parts: list[str]) -> Iterator[str]:
    if not parts:
        yield path
    elif parts[0] == "**":
        for folder, inside, _ in os.walk(path):
            inside[:] = [name for name in inside if name not in _NOT_SEARCHED]
            yield from _expand_glob(folder, parts[1:])
    elif os.path.exists(exact := os.path.join(path, parts[0])):
        yield from _expand_glob(exact, parts[1:])
    elif not {"*", "?", "["}.isdisjoint(parts[0]):
        with suppress(OSError):
            for name in os.listdir(path):
                if fnmatchcase(name, parts[0]):
                    yield from _expand_glob(os.path.join(path, name), parts[1:])
