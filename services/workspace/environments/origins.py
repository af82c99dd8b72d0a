"""Which tree a set-up's result was made from, and which other trees and sessions it may serve. It all blocks."""

import json
import posixpath
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.services.workspace.git.clone import LINK, Clone, Entry

_NOTE = "origin.json"


@dataclass(frozen=True)
class Origin:
    tree: str
    commit: str | None
    """The user's, if the tree is a session's base. A task's tree has none."""
    read: list[str] | None
    """The tree's files that the set-up opened. None if its result holds for this tree alone."""
    kinds: list[str]
    """Such as `db/*.sql`, where it opened every one. So it would have opened a new one too."""
    digest: str

    @classmethod
    def of(cls, tree: str, commit: str | None, entries: Mapping[str, Entry], read: Collection[str] | None) -> "Origin":
        if read is None:
            return cls(tree, commit, None, [], "")
        unread = {_kind(path) for path in entries.keys() - set(read)}
        kinds = sorted({_kind(path) for path in read if not _is_a_packages_marker(path)} - unread)
        return cls(tree, commit, sorted(read), kinds, _digest(entries, read, kinds))

    @classmethod
    def load(cls, folder: Path) -> "Origin | None":
        try:
            return cls(**json.loads((folder / _NOTE).read_text()))
        except (OSError, ValueError):
            return None

    def save(self, folder: Path) -> None:
        (folder / _NOTE).write_text(json.dumps(asdict(self)))

    def holds_for(self, tree: str, entries: Mapping[str, Entry]) -> bool:
        return tree == self.tree or (self.read is not None and self.digest == _digest(entries, self.read, self.kinds))

    def is_trusted_by(self, clone: Clone) -> bool:
        """Its code is in the session's base, or in the base's history. A branch that was only checked out is not."""
        return self.tree == clone.repository.base_tree or is_behind_base(clone, self.commit)


def own_commit(clone: Clone) -> str | None:
    """What a sender says of its commits cannot be checked."""
    return None if clone.repository.pack else clone.repository.users_commit


def is_behind_base(clone: Clone, commit: str | None) -> bool:
    if not (commit and (base := own_commit(clone))):
        return False
    return commit == base or clone.git.text("merge-base", commit, base, ok=(0, 1, 128)) == commit


def _kind(path: str) -> str:
    return f"{posixpath.dirname(path)}/*{posixpath.splitext(path)[1]}"


def _is_a_packages_marker(path: str) -> bool:
    """Build back ends read these by name, and a new module beside one needs no set-up."""
    return posixpath.basename(path) in ("__init__.py", "setup.py")


def _digest(entries: Mapping[str, Entry], read: Collection[str], kinds: Collection[str]) -> str:
    """Opening a link leaves no trace of it, so every link counts."""
    names, patterns = set(read), set(kinds)
    counted = {
        path: each for path, each in entries.items() if path in names or each.mode == LINK or _kind(path) in patterns
    }
    return digest_of(json.dumps(counted, sort_keys=True).encode())
