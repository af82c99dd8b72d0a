"""The files of each tree. git lists the base once, and says of any other tree only how it differs from the base."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from wakeline.services.kit.git import Git, GitFailed

DELETED, LINK, SUBMODULE = "000000", "120000", "160000"
REGULAR = ("100644", "100755")
"""The modes of a plain file and of an executable one."""
WHOLE_LISTINGS_KEPT, CHANGES_KEPT = 4, 32


class Entry(NamedTuple):
    mode: str
    id: str


class Listings:
    """An id names a tree's content, so what is kept by it cannot be stale. Every method blocks."""

    def __init__(self, git: Git, base: str) -> None:
        self._git = git
        self._base = base
        self._lock = threading.Lock()
        self._listed: dict[str, Mapping[str, Entry]] = {}
        self._derived = lru_cache(WHOLE_LISTINGS_KEPT)(self._derive)
        self._changes_to_base = lru_cache(CHANGES_KEPT)(self._compare)

    def of(self, tree: str) -> Mapping[str, Entry]:
        if tree in self._listed or tree == self._base:
            return self.listed(tree)
        try:
            return self._derived(tree)
        except GitFailed:
            return self.listed(tree)  # The base may be lost.

    def listed(self, root: str, source: Git | None = None) -> Mapping[str, Entry]:
        """For the base and for submodules. Any repository that has the tree may be its `source`."""
        with self._lock:
            if root not in self._listed:
                rows = (source or self._git).entries("-r", "--full-tree", root)
                self._listed[root] = {path: Entry(mode, id) for path, mode, id in rows}
            return self._listed[root]

    def changes(self, before: str, after: str) -> Mapping[str, Entry]:
        """The entries that differ, as they are in `after`."""
        return self._changes_to_base(after) if before == self._base else self._compare(after, before)

    def _compare(self, after: str, before: str | None = None) -> Mapping[str, Entry]:
        return {path: Entry(mode, id) for path, mode, id in self._git.changes(before or self._base, after)}

    def _derive(self, tree: str) -> Mapping[str, Entry]:
        entries = {**self.listed(self._base), **self._changes_to_base(tree)}
        return {path: entries[path] for path in sorted(entries) if entries[path].mode != DELETED}
