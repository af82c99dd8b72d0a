"""Reads the files of one git tree. The rules for manifests and splits use the protocol, so they need no git."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Protocol

from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import DELETED, Entry


class TreeReader(Protocol):
    @property
    def paths(self) -> Collection[str]: ...

    def read(self, path: str) -> bytes:
        """The file's content, which is empty if the tree has no such file."""

    def containing(self, words: Collection[str]) -> Mapping[str, Collection[str]]:
        """For each of these words that occurs in the tree, the paths of the files that contain it."""


class GitTree:
    def __init__(self, clone: Clone, tree: str) -> None:
        self.tree = tree
        self._clone = clone

    @cached_property
    def paths(self) -> Mapping[str, Entry]:
        return self._clone.entries(self.tree)

    def read(self, path: str) -> bytes:
        entry = self.paths.get(path)
        return self._clone.read(entry.id) if entry and entry.mode.startswith("100") else b""

    def containing(self, words: Collection[str]) -> Mapping[str, Collection[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        if patterns := [word for word in words if "\n" not in word]:
            search = ("grep", "-I", "-F", "-w", "-o", "-z", "-f", "-", self.tree)
            printed = self._clone.git.run(*search, stdin=os.fsencode("\n".join(patterns)), ok=(0, 1))
            for place, word in re.findall(r"([^\0]*)\0(.*)\n", os.fsdecode(printed)):
                found[word].add(place.partition(":")[2])
        return found

    def with_files(self, source: "GitTree", whole: Iterable[str], written: Mapping[str, bytes]) -> str:
        """Makes a tree from this one, with the paths `whole` copied or deleted as in `source`, and `written` set."""
        entries = {path: source.paths.get(path, Entry(DELETED, "")) for path in whole}
        for path, content in written.items():
            entries[path] = Entry((self.paths.get(path) or source.paths[path]).mode, self._clone.write_blob(content))
        return self._clone.with_entries(self.tree, entries) if entries else self.tree


def as_text(content: bytes) -> str:
    return content.decode("utf-8-sig", "surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
