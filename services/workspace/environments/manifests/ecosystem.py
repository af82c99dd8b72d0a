"""The terms in which each ecosystem describes its manifests and its installer."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from wakeline.services.workspace.git.tree_files import Version, as_text
from wakeline.services.workspace.split.mixed_files import value_at

MISREADINGS = (ValueError, TypeError, AttributeError, LookupError, SyntaxError, RecursionError)
"""What a reader raises for a file that is broken, or is not shaped as its tool expects."""

Reader = Callable[[str], Any]
"""Gives what a file's text declares, with nothing that leaves the installed packages as they are."""


@dataclass(frozen=True)
class Unreadable:
    text: str
    why: str


@dataclass(frozen=True)
class Package:
    """A folder that one tool installs. Declarations are by the path from that folder."""

    folder: str
    before: Mapping[str, Any]
    after: Mapping[str, Any]
    tree: Version

    @property
    def changed(self) -> list[str]:
        return [name for name, declared in sorted(self.after.items()) if self.before.get(name) != declared]

    def has(self, name: str) -> bool:
        return posixpath.join(self.folder, name) in self.tree.paths

    def text(self, name: str) -> str:
        return text_of(self.tree, posixpath.join(self.folder, name))


@dataclass(frozen=True)
class Recipe:
    """Shell commands for a package's folder. They add to what is installed there, and start nothing afresh."""

    strict: str
    """It fails where the manifests and the lock file disagree."""
    lenient: str
    """For a tree that an experiment mixed from two others, whose lock file cannot be expected to fit."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """By name, files that the commands expect in `$SCRIPTS`."""
    in_virtualenv: bool = False
    copies_sources: bool = False
    """It installs a copy of a folder of the repository, which would be stale on any other tree."""


def refusal(why: str) -> str:
    """A shell command that fails."""
    return f"{{ echo {shlex.quote(f'error: {why}')}; false; }}"


@dataclass(frozen=True)
class Ecosystem:
    readers: Mapping[str, Reader]
    """By a pattern for the end of the path."""
    home: Callable[[str, Version], str]
    """The folder from which a manifest is installed."""
    recipe: Callable[[Package], Recipe | None]
    of_members: Mapping[str, Reader] = field(default_factory=dict)
    """By the file's name, the readers for a workspace's members, which its lock file lists."""
    bounded_runner: str = ""
    """A pattern for a test command that builds only the package where it starts, and those that manifests name."""

    def reader(self, path: str) -> Reader | None:
        return next((read for name, read in self.readers.items() if re.search(rf"(^|/)({name})$", path)), None)

    def declared(self, path: str, tree: Version) -> Any:
        """None if the file is not there, or declares nothing."""
        if path not in tree.paths or (read := self.reader(path)) is None:
            return None
        text, (folder, name) = text_of(tree, path), posixpath.split(path)
        if name in self.of_members and self.home(path, tree) != folder:
            read = self.of_members[name]
        try:
            return read(text) or None
        except MISREADINGS as error:
            return Unreadable(text, str(error))


def text_of(tree: Version, path: str) -> str:
    return as_text(tree.read(path)).replace("\r\n", "\n")


def picked(table: Any, keys: str) -> dict[str, Any]:
    return {key: value for key in keys.split() if (value := value_at(table, key))}


def significant_lines(text: str, comment: str = "#") -> list[str]:
    lines = (re.sub(rf"(^|\s){comment}.*", "", line).strip() for line in text.split("\n"))
    return [line for line in lines if line]


def folders_above(path: str) -> Iterator[str]:
    """The nearest first, down to the repository's root, which is the empty string."""
    while path:
        yield (path := posixpath.dirname(path))


def workspace_of(path: str, members: Callable[[str], Iterable[str]]) -> str:
    """The folder above whose `members` patterns take in this file's folder, or else that folder."""
    own = posixpath.dirname(path)
    for folder in folders_above(own):
        name, patterns = own.removeprefix(f"{folder}/"), list(members(folder))
        matches = [each for each in patterns if _takes_in(posixpath.normpath(each.lstrip("!")), name)]
        if matches and not any(each.startswith("!") for each in matches):
            return folder
    return own


def _takes_in(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern) and ("**" in pattern or name.count("/") == pattern.count("/"))


def strings_at(load: Reader, text: str, *keys: str) -> list[str]:
    """Empty for a text that cannot be read."""
    try:
        table = load(text)
    except ValueError:
        return []
    lists = (value_at(table, key) for key in keys)
    return [each for found in lists if isinstance(found, list) for each in found if isinstance(each, str)]
