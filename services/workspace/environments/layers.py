"""A layer is the cached result of a set-up. Its origin says which trees can reuse it. All functions here block."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from wakeline.contracts.base import digest_of
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import LINK, SUBMODULE, Entry
from wakeline.services.workspace.inside.setup_changes import LOCK_FILE

MANIFEST = "layer.json"
_ORIGIN_FILE = "origin.json"
_RECIPES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}
_WORD = re.compile(r"[\w./@+-]+")
_SCRIPT = re.compile(r"(^|/)([^./]+|package\.json|(?!setup\.py)[^/]*\.(sh|bash|py|[cm]?js|ts|rb|txt))$")
_INSTALL_SCRIPT = re.compile(r'"(?:(?:pre|post)?install|prepare)"\s*:\s*"((?:[^"\\]|\\.)*)"')
_NOT_BUILT_FROM_SOURCES = re.compile(
    r"(^|/)([^/]*\.egg-info|\.pnp\.[^/]*|\.env[^/]*|\.husky/_|\.yarn/.*|_version\.py)$"
)


@dataclass(frozen=True)
class Layer:
    path: Path
    """A folder with `files`, `home`, and in `caches` what the set-up added to the user's package caches.

    A layer that a container made is an archive instead, in that folder or in a volume.
    """
    id: str
    dependencies: tuple[str, ...]
    products: tuple[str, ...]
    """The paths that the set-up created in the repository, other than dependency folders."""
    from_sources: bool
    """The layer holds a build or a copy of the project's code, which would be stale on any other tree."""
    adds: bool = False
    """The layer is mounted on top of what the user has installed, instead of replacing it."""

    @classmethod
    def load(cls, path: Path) -> "Layer | None":
        try:
            fields = json.loads((path / MANIFEST).read_text())
        except (OSError, ValueError):
            return None
        return cls(path, **fields | {name: tuple(fields[name]) for name in ("dependencies", "products")})


def lock_files(paths: Iterable[str], command: str, folder: str) -> list[str]:
    """The files that decide what a set-up installs: lock files, manifests, and those that the command names."""
    named = paths_named(command, folder)
    return [path for path in paths if path in named or LOCK_FILE.search(path)]


def inputs(clone: Clone, entries: Mapping[str, Entry], command: str, folder: str) -> set[str]:
    """The lock files, and every file that the set-up command names, directly or through a chain of scripts."""
    found = set(lock_files(entries, command, folder))
    unread = set(found)
    while readable := sorted(path for path in unread if entries[path].mode != SUBMODULE and _SCRIPT.search(path)):
        unread = set()
        for path, content in zip(readable, clone.git.contents([entries[path].id for path in readable]), strict=True):
            text = _what_runs(path, content.decode("utf-8-sig", errors="replace"))
            unread |= (paths_named(text, folder) | paths_named(text, posixpath.dirname(path))) & entries.keys() - found
        found |= unread
    return found


def paths_named(text: str, folder: str) -> set[str]:
    # A script reaches the scripts beside it as `$(dirname "$0")/other.sh`.
    words = {word.lstrip("/") for word in _WORD.findall(text)}
    words |= {name for word in words for name in _RECIPES.get(word, ())}
    return {os.path.normpath(PurePosixPath(folder, word)) for word in words}


def _what_runs(path: str, text: str) -> str:
    """The text to search for scripts. Manifests and makefiles also name sources, whose changes need no set-up."""
    name = posixpath.basename(path)
    if name == "package.json":
        return " ".join(_INSTALL_SCRIPT.findall(text))
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    if any(name in names for names in _RECIPES.values()):
        return " ".join(word for word in _WORD.findall(text) if word.endswith((".sh", ".txt")))
    return text


def seal(
    path: Path, id: str, installed: Sequence[str], products: Sequence[str], copied: bool, *, adds: bool = False
) -> Layer:
    """Writes the layer's description into its folder, from the paths that the set-up was found to have created."""
    built = not all(map(_NOT_BUILT_FROM_SOURCES.search, products))
    layer = Layer(path, id, tuple(installed), tuple(products), built or copied, adds)
    (path / MANIFEST).write_text(json.dumps({name: value for name, value in vars(layer).items() if name != "path"}))
    return layer


def blob_ids(entries: Mapping[str, Entry]) -> dict[str, str]:
    return {path: entry.id for path, entry in entries.items()}


@dataclass(frozen=True)
class LayerOrigin:
    tree: str
    commit: str | None
    """The user's commit, if the tree is a session's base. A task's tree has none."""
    read: list[str] | None
    """The tree's files that the set-up opened. None if the layer is valid only for this exact tree."""
    kinds: list[str]
    """Globs such as `db/*.sql` of which the set-up opened every match, so it would open a new match too."""
    digest: str

    @classmethod
    def of(
        cls, tree: str, commit: str | None, entries: Mapping[str, Entry], read: Collection[str] | None
    ) -> "LayerOrigin":
        if read is None:
            return cls(tree, commit, None, [], "")
        unread = {_kind(path) for path in entries.keys() - set(read)}
        kinds = sorted({_kind(path) for path in read if not _is_a_packages_marker(path)} - unread)
        return cls(tree, commit, sorted(read), kinds, _digest(entries, read, kinds))

    @classmethod
    def load(cls, folder: Path) -> "LayerOrigin | None":
        try:
            return cls(**json.loads((folder / _ORIGIN_FILE).read_text()))
        except (OSError, ValueError):
            return None

    def save(self, folder: Path) -> None:
        (folder / _ORIGIN_FILE).write_text(json.dumps(asdict(self)))

    def is_valid_for(self, tree: str, entries: Mapping[str, Entry]) -> bool:
        return tree == self.tree or (self.read is not None and self.digest == _digest(entries, self.read, self.kinds))

    def is_trusted_by(self, clone: Clone) -> bool:
        """Whether the layer was built from the session's base or an ancestor of it, and not from some other branch."""
        return self.tree == clone.repository.base_tree or is_ancestor_of_base(clone, self.commit)


def own_commit(clone: Clone) -> str | None:
    """The user's base commit. None for an uploaded repository, whose sender's claims cannot be checked."""
    return None if clone.repository.pack else clone.repository.users_commit


def is_ancestor_of_base(clone: Clone, commit: str | None) -> bool:
    if not (commit and (base := own_commit(clone))):
        return False
    return commit == base or clone.git.text("merge-base", commit, base, ok=(0, 1, 128)) == commit


def _kind(path: str) -> str:
    return f"{posixpath.dirname(path)}/*{posixpath.splitext(path)[1]}"


def _is_a_packages_marker(path: str) -> bool:
    """Build back ends open these files by name, so a new module beside one needs no new set-up."""
    return posixpath.basename(path) in ("__init__.py", "setup.py")


def _digest(entries: Mapping[str, Entry], read: Collection[str], kinds: Collection[str]) -> str:
    """Hashes the entries that the set-up depends on. Following a symlink leaves no trace, so all symlinks count."""
    names, patterns = set(read), set(kinds)
    counted = {
        path: each for path, each in entries.items() if path in names or each.mode == LINK or _kind(path) in patterns
    }
    return digest_of(json.dumps(counted, sort_keys=True).encode())
