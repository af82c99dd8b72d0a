"""Lists and reads the files of the user's checkout, to find its environment. No file is ever run."""

import json
import os
import tomllib
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wakeline.services.kit.manifests import table
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.sandboxes.activation import project_folders

MAX_TEXT_BYTES = 10_000_000


@dataclass(frozen=True)
class UserCheckout:
    clone: Clone
    root: Path
    tracked: Mapping[str, Entry]
    """The files of the base."""

    @classmethod
    def of(cls, clone: Clone) -> "UserCheckout":
        return cls(clone, Path(clone.repository.root), clone.entries(clone.repository.base_tree))

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.tracked)

    @cached_property
    def projects(self) -> set[str]:
        return project_folders(self.tracked)

    def named(self, *names: str) -> list[str]:
        """The files of the base that have one of these names."""
        return [path for name in names for path in self._by_name.get(name, ())]

    def under(self, folder: str) -> list[str]:
        """The files of the base in a folder, at any depth."""
        paths = self._in_order
        # `0` is the character after the slash.
        return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")] if folder else paths

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.tracked)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.tracked:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    @cached_property
    def untracked(self) -> list[str]:
        """The untracked paths, ignored or not. A folder with no tracked file is one entry."""
        return [path.rstrip("/") for path in self.clone.user.records("ls-files", "-z", "--others", "--directory")]

    @cached_property
    def ignored(self) -> list[str]:
        """A folder that is ignored as a whole is one entry, which ends in a slash."""
        return self.clone.user.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")

    def ignores(self, paths: Collection[str]) -> list[str]:
        asked = "".join(f"{path}\0" for path in paths).encode(errors="surrogateescape")
        said = self.clone.user.text("check-ignore", "-z", "--stdin", stdin=asked, ok=(0, 1, 128)) if paths else ""
        return said.split("\0")[:-1]

    def owner(self, path: str) -> str:
        """The nearest folder above it that has tracked files."""
        return next(folder for folder in upwards(parent(path)) if folder in self.folders)


def folders_of(files: Iterable[str]) -> set[str]:
    return {above for folder in {"", *map(parent, files)} for above in upwards(folder)}


def read_text(path: Path) -> str:
    """Empty for what is missing, huge or no regular file."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_TEXT_BYTES:
            return path.read_text("utf-8-sig", errors="replace")
    return ""


def write_text(path: Path, text: str) -> None:
    """Makes the folders above it too. The text may hold paths that are not valid UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


def read_table(path: Path, *keys: str) -> dict[str, Any]:
    """From a TOML or JSON file. Empty for what is missing or malformed."""
    try:
        found = (tomllib.loads if path.suffix == ".toml" else json.loads)(read_text(path))
    except (ValueError, RecursionError):
        return {}
    return table(found, *keys)


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (OSError, ValueError):
        return []
