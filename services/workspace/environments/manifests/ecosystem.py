"""The types and helpers with which each ecosystem (Python, Node and so on) describes its manifests and installer."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from wakeline.services.kit.manifests import is_workspace_member, value_at
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.git.tree_files import TreeReader, as_text

PARSE_ERRORS = (ValueError, TypeError, AttributeError, LookupError, SyntaxError, RecursionError, yaml.YAMLError)
"""What a reader raises for a file that is broken, or is not shaped as its tool expects."""

Reader = Callable[[str], Any]
"""Parses a manifest into what it declares, leaving out whatever does not affect the installed packages."""


@dataclass(frozen=True)
class Unreadable:
    text: str
    why: str


@dataclass(frozen=True)
class PackageChange:
    """A folder that one tool installs, with what each manifest declared before and after, by its path from there."""

    folder: str
    before: Mapping[str, Any]
    after: Mapping[str, Any]
    tree: TreeReader

    @property
    def changed(self) -> list[str]:
        return [name for name, declared in sorted(self.after.items()) if self.before.get(name) != declared]

    def has(self, name: str) -> bool:
        return posixpath.join(self.folder, name) in self.tree.paths

    def text(self, name: str) -> str:
        return text_of(self.tree, posixpath.join(self.folder, name))


@dataclass(frozen=True)
class Installer:
    """The shell commands that install a package, run in its folder. They add to what is already installed."""

    strict: str
    """This command fails if the manifests and the lock file disagree."""
    lenient: str
    """This command is for a tree that an experiment mixed from two others, whose lock file may not fit."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """The files that the commands expect in `$SCRIPTS`, by name."""
    in_virtualenv: bool = False
    copies_sources: bool = False
    """The install copies a folder of the repository, so its result would be stale on any other tree."""


def failing_command(why: str) -> str:
    """A shell command that prints `why` as an error, and fails."""
    return f"{{ echo {shlex.quote(f'error: {why}')}; false; }}"


@dataclass(frozen=True)
class Ecosystem:
    readers: Mapping[str, Reader]
    """The reader for each kind of manifest, by a regular expression for the end of its path."""
    install_root: Callable[[str, TreeReader], str]
    """Gives the folder from which a manifest is installed, such as the root of its workspace."""
    installer: Callable[[PackageChange], Installer | None]
    of_members: Mapping[str, Reader] = field(default_factory=dict)
    """Readers that replace the usual ones for a workspace's members, by file name."""
    bounded_runner: str = ""
    """A pattern for a test command that builds only the package where it starts, and those that manifests name."""

    def reader(self, path: str) -> Reader | None:
        return next((read for name, read in self.readers.items() if re.search(rf"(^|/)({name})$", path)), None)

    def declared(self, path: str, tree: TreeReader) -> Any:
        """What the file declares, or `Unreadable`. None if it is missing or declares nothing."""
        if path not in tree.paths or (read := self.reader(path)) is None:
            return None
        text, (folder, name) = text_of(tree, path), posixpath.split(path)
        if name in self.of_members and self.install_root(path, tree) != folder:
            read = self.of_members[name]
        try:
            return read(text) or None
        except PARSE_ERRORS as error:
            return Unreadable(text, str(error))


def text_of(tree: TreeReader, path: str) -> str:
    return as_text(tree.read(path)).replace("\r\n", "\n")


def picked(table: Any, keys: str) -> dict[str, Any]:
    return {key: value for key in keys.split() if (value := value_at(table, key))}


def significant_lines(text: str, comment: str = "#") -> list[str]:
    lines = (re.sub(rf"(^|\s){comment}.*", "", line).strip() for line in text.split("\n"))
    return [line for line in lines if line]


def lines_matching(pattern: str, comment: str = "#") -> Reader:
    return lambda text: [line for line in significant_lines(text, comment) if re.search(pattern, line)]


def workspace_of(path: str, members: Callable[[str], Iterable[str]]) -> str:
    """The root of the workspace that the file's folder is a member of, or else that folder itself."""
    own = posixpath.dirname(path)
    roots = (root for root in upwards(parent(own)) if is_workspace_member(own.removeprefix(f"{root}/"), members(root)))
    return next(roots, own)


def strings_at(load: Reader, text: str, *keys: str) -> list[str]:
    """The strings in the lists at these dotted keys. Empty if the text cannot be parsed."""
    try:
        table = load(text)
    except (ValueError, yaml.YAMLError):
        return []
    lists = (value_at(table, key) for key in keys)
    return [each for found in lists if isinstance(found, list) for each in found if isinstance(each, str)]
