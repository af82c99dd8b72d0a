"""What a set-up has left in a tree and in a home folder. No link is followed."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from wakeline.services.workspace.inside.files import read

LOCK_FILE = re.compile(
    r"(^|/)([^/]*\.lockb?|[^/]*-lock\.(json|yaml)|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/.*"
    r"|pyproject\.toml|pylock[^/]*\.toml|setup\.(py|cfg)|Pipfile|uv\.toml|environment\.ya?ml|\.tool-versions"
    r"|\.(python|node|ruby)-version|package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|\.pnpmfile\.cjs|\.n[pv]mrc"
    r"|\.yarnrc(\.yml)?|patches/.*\.patch|Cargo\.toml|rust-toolchain(\.toml)?|\.cargo/config\.toml|go\.(mod|sum|work)"
    r"|Gemfile|[^/]*\.gemspec|composer\.json|pom\.xml|[^/]*\.gradle(\.kts)?|mix\.exs|[^/]*\.prisma)$"
)
_DEPENDENCY_FOLDERS = {"node_modules", "vendor", ".yarn", ".bundle", "__pypackages__"}
_DROPPED = re.compile(r"\.git|__pycache__|.*\.log")
_SOURCES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".go")
_EDITABLE = re.compile(rb'"editable": ?true')
_MAX_BYTES = 10_000_000
_BOILERPLATE_BYTES = 200
"""Unrelated packages have the same short `index.js`."""


def survey(files: str, home: str, blobs: Mapping[str, str]) -> tuple[list[str], list[str], bool]:
    """The dependency folders, the other products, and whether the project's code was copied. `blobs` is the tree."""
    made = sorted(_made(files, blobs))
    installed = [path for path in made if _holds_dependencies(f"{files}/{path}", path)]
    folders = [home, *(f"{files}/{path}" for path in installed)]
    copied = any(_copies(folders, blobs)) or _installs_a_folder(folders)
    return installed, [path for path in made if path not in installed], copied


def find_copy(import_path: list[str], blobs: Mapping[str, str]) -> str:
    """A copy of one of the tree's modules that could be loaded under the same name."""
    for folder in (*import_path, *_editable_folders(import_path)):
        for path in _copies([folder], blobs):
            name = f"/{os.path.relpath(path, folder)}"
            if not name.endswith(".py"):
                if os.path.getsize(path) < _BOILERPLATE_BYTES:
                    continue
                # Node and Ruby have a folder for each package, named for it.
                name = re.sub(r"^(/@[^/]+)?/[^/]+(?=/)", "", name)
            if any(f"/{own}".endswith(name) for own in blobs):
                return path
    return ""


def _editable_folders(folders: Iterable[str]) -> Iterator[str]:
    for _, note in _files_named({"direct_url.json"}, folders):
        if _EDITABLE.search(note):
            yield unquote(json.loads(note)["url"]).removeprefix("file://")


def _copies(folders: Iterable[str], blobs: Mapping[str, str]) -> Iterator[str]:
    """The copies of the tree's sources in these folders, as `pip install .` leaves, which tests would import."""
    sources: dict[str, set[str]] = {}
    for path, blob in blobs.items():
        if path.endswith(_SOURCES):
            sources.setdefault(os.path.basename(path), set()).add(blob)
    for path, content in _files_named(sources, folders):
        stored = b"blob %d\0%s" % (len(content), content)
        ids = {hashlib.new(algorithm, stored).hexdigest() for algorithm in ("sha1", "sha256")}
        if content.strip() and ids & sources[os.path.basename(path)]:
            yield path


def _installs_a_folder(folders: Iterable[str]) -> bool:
    notes = (content for _, content in _files_named({"direct_url.json"}, folders))
    return any(b'"dir_info"' in note and not _EDITABLE.search(note) for note in notes)


def _files_named(wanted: Collection[str], folders: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for parent, _, names in (level for folder in folders for level in os.walk(folder)):
        for path in (f"{parent}/{name}" for name in names if name in wanted):
            if not os.path.islink(path):
                with suppress(OSError):
                    yield path, read(path, _MAX_BYTES)


def _made(files: str, tracked: Collection[str]) -> Iterator[str]:
    tracked_folders = {path[: slash.start()] for path in tracked for slash in re.finditer("/", path)}
    for parent, folders, names in os.walk(files):
        here = f"{parent}/"[len(files) + 1 :]
        for name in (*folders, *names):
            path = here + name
            if not (path in tracked or path in tracked_folders or _DROPPED.fullmatch(name) or LOCK_FILE.search(name)):
                yield path
        folders[:] = [name for name in folders if here + name in tracked_folders]


def _holds_dependencies(folder: str, path: str) -> bool:
    named = not _DEPENDENCY_FOLDERS.isdisjoint(path.split("/"))
    is_folder = not os.path.islink(folder) and os.path.isdir(folder)
    return is_folder and (named or os.access(f"{folder}/pyvenv.cfg", os.R_OK))
