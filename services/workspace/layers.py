"""What a set-up command leaves behind, and which trees it holds for. Everything here blocks.

The folder of a layer was a sandbox's, so nothing here follows a link in it.
"""

import json
import os
import posixpath
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wakeline.services.workspace.clone import SUBMODULE, Clone, Entry
from wakeline.services.workspace.dependencies import is_virtualenv

MANIFEST = "layer.json"
_LOCK_FILE = re.compile(
    r"(^|/)([^/]*\.lockb?|[^/]*-lock\.(json|yaml)|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/.*"
    r"|pyproject\.toml|pylock[^/]*\.toml|setup\.(py|cfg)|Pipfile|uv\.toml|environment\.ya?ml|\.tool-versions"
    r"|\.(python|node|ruby)-version|package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|\.pnpmfile\.cjs|\.n[pv]mrc"
    r"|\.yarnrc(\.yml)?|patches/.*\.patch|Cargo\.toml|rust-toolchain(\.toml)?|\.cargo/config\.toml|go\.(mod|sum|work)"
    r"|Gemfile|[^/]*\.gemspec|composer\.json|pom\.xml|[^/]*\.gradle(\.kts)?|mix\.exs|[^/]*\.prisma)$"
)
_RECIPES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}
_WORD = re.compile(r"[\w./@+-]+")
_SCRIPT = re.compile(r"(^|/)([^./]+|package\.json|(?!setup\.py)[^/]*\.(sh|bash|py|[cm]?js|ts|rb|txt))$")
_INSTALL_SCRIPT = re.compile(r'"(?:(?:pre|post)?install|prepare)"\s*:\s*"((?:[^"\\]|\\.)*)"')
_DEPENDENCY_FOLDERS = {"node_modules", "vendor", ".yarn", ".bundle", "__pypackages__"}
_DROPPED = re.compile(r"\.git|__pycache__|.*\.log")
_NOT_BUILT_FROM_SOURCES = re.compile(
    r"(^|/)([^/]*\.egg-info|\.pnp\.[^/]*|\.env[^/]*|\.husky/_|\.yarn/.*|_version\.py)$"
)
_SOURCES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".go")


@dataclass(frozen=True)
class Layer:
    path: Path
    """Has `files`, `home`, and in `caches` what the set-up added to the user's package caches."""
    id: str
    dependencies: tuple[str, ...]
    products: tuple[str, ...]
    """Whatever else the set-up made in the repository."""
    from_sources: bool
    """It has a build or a copy of the project's code, which would be stale on any other tree."""

    @classmethod
    def load(cls, path: Path) -> "Layer | None":
        try:
            told = json.loads((path / MANIFEST).read_text())
        except (OSError, ValueError):
            return None
        return cls(path, told["id"], tuple(told["dependencies"]), tuple(told["products"]), told["from_sources"])


def lock_files(paths: Iterable[str], command: str, folder: str) -> list[str]:
    """The files that decide what a set-up installs: lock files, manifests, and those that the command names."""
    named = _named(command, folder)
    return [path for path in paths if path in named or _LOCK_FILE.search(path)]


def inputs(clone: Clone, entries: Mapping[str, Entry], command: str, folder: str) -> set[str]:
    """The lock files, and the files that the set-up reaches through its scripts, however many lie between."""
    found = set(lock_files(entries, command, folder))
    unread = set(found)
    while readable := sorted(path for path in unread if entries[path].mode != SUBMODULE and _SCRIPT.search(path)):
        unread = set()
        for path, content in zip(readable, clone.read_all([entries[path].id for path in readable]), strict=True):
            text = _what_runs(path, content.decode("utf-8-sig", errors="replace"))
            unread |= (_named(text, folder) | _named(text, posixpath.dirname(path))) & entries.keys() - found
        found |= unread
    return found


def _named(text: str, folder: str) -> set[str]:
    # A script reaches its neighbours as `$(dirname "$0")/other.sh`.
    words = {word.lstrip("/") for word in _WORD.findall(text)}
    words |= {name for word in words for name in _RECIPES.get(word, ())}
    return {os.path.normpath(PurePosixPath(folder, word)) for word in words}


def _what_runs(path: str, text: str) -> str:
    """Manifests and makefiles also name the project's sources, whose changes need no set-up."""
    name = posixpath.basename(path)
    if name == "package.json":
        return " ".join(_INSTALL_SCRIPT.findall(text))
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    if any(name in names for names in _RECIPES.values()):
        return " ".join(word for word in _WORD.findall(text) if word.endswith((".sh", ".txt")))
    return text


def seal(path: Path, clone: Clone, entries: Mapping[str, Entry]) -> Layer:
    """Describe the folder in which a set-up ran on the tree with these entries. Nothing may be running in it."""
    files = path / "files"
    made = sorted(_made(files, entries))
    installed = [each for each in made if _holds_dependencies(files, each)]
    products = [each for each in made if each not in installed]
    built = not all(map(_NOT_BUILT_FROM_SOURCES.search, products))
    copied = _copies_sources([path / "home", *(files / each for each in installed)], clone, entries)
    layer = Layer(path, uuid.uuid4().hex, tuple(installed), tuple(products), built or copied)
    (path / MANIFEST).write_text(json.dumps({name: value for name, value in vars(layer).items() if name != "path"}))
    return layer


def _made(files: Path, entries: Mapping[str, Entry]) -> Iterator[str]:
    tracked_folders = {str(parent) for path in entries for parent in PurePosixPath(path).parents}
    for parent, folders, names in os.walk(files):
        here = Path(parent).relative_to(files)
        for name in (*folders, *names):
            path = str(here / name)
            if not (path in entries or path in tracked_folders or _DROPPED.fullmatch(name) or _LOCK_FILE.search(name)):
                yield path
        folders[:] = [name for name in folders if str(here / name) in tracked_folders]


def _holds_dependencies(files: Path, path: str) -> bool:
    folder = files / path
    named = not _DEPENDENCY_FOLDERS.isdisjoint(path.split("/"))
    return not folder.is_symlink() and folder.is_dir() and (named or is_virtualenv(folder))


def _copies_sources(folders: list[Path], clone: Clone, entries: Mapping[str, Entry]) -> bool:
    """As after `pip install .` without `-e`, when the tests would import the copy."""
    sources: dict[str, set[str]] = {}
    for path, entry in entries.items():
        if path.endswith(_SOURCES):
            sources.setdefault(path.rpartition("/")[2], set()).add(entry.id)
    for parent, _, names in (level for folder in folders for level in os.walk(folder)):
        for name in filter(lambda name: name in sources or name == "direct_url.json", names):
            content = _read(Path(parent, name))
            if name == "direct_url.json":
                if re.search(rb'"dir_info"', content) and not re.search(rb'"editable": ?true', content):
                    return True
            elif content.strip() and clone.blob_id(content) in sources[name]:
                return True
    return False


def _read(path: Path) -> bytes:
    is_plain = not path.is_symlink() and path.is_file() and os.access(path, os.R_OK)
    return path.read_bytes() if is_plain and path.stat().st_size < 10_000_000 else b""
