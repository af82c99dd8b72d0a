"""What a build left ignored among the checkout's sources, and without which they cannot be imported.

Ignored lock files and pinned versions, and the files that the user has chosen to show, are treated in the same way.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from wakeline.services.workspace.local.dependencies import can_attach, is_as_copied
from wakeline.services.workspace.local.user_checkout import UserCheckout

MAX_BYTES = 500_000_000
# Only names that builds give are listed. Any other ignored file may be local settings, with secrets.
_GENERATED = re.compile(
    r"(_*(scm_)?version_*\.pyi?|\w+_pb2(_grpc)?\.pyi?|\w+\.pb\.go|\w[\w.+-]*\.(so(\.\d+)*|node|mo|egg-info/))"
    r"|\.pnp\.(cjs|loader\.mjs|data\.json)|install-state\.gz"
)
_LOCK_FILES = ("Gemfile.lock", "gems.locked", "Cargo.lock", "go.sum")
_SETTINGS = (
    *_LOCK_FILES,
    *(".python-version", ".nvmrc", ".node-version", ".ruby-version", ".tool-versions", "rust-toolchain"),
    *("rust-toolchain.toml", "gradle-wrapper.jar", "maven-wrapper.jar"),
)
_LOGIN = re.compile(rb"(?<=://)(?!git@)[^/@\s]+@")
_MODULES = (re.compile(r"\.(cpython-[^/]*\.so|abi3\.so|node)$"), re.compile(r"(_pb2\.py|\.pb\.go)$"))


def find_generated(checkout: UserCheckout, visible: Sequence[str], more: Mapping[str, Path]) -> dict[str, Path]:
    """The source of each path, with those of `more` that there is room for. Ignored folders are not entered."""
    ignored = checkout.ignored
    named = [path.rstrip("/") for path in ignored if _GENERATED.fullmatch(Path(path).name + "/" * path.endswith("/"))]
    named += [path for path in ignored if not path.endswith("/") and any(fnmatchcase(path, each) for each in visible)]
    named += [path for path in ignored if Path(path).name in _SETTINGS and not path.endswith("/")]
    sources = {**more, **{path: checkout.root / path for path in named}}
    usable = {path: source for path, source in sources.items() if source.exists() and not source.is_symlink()}
    sizes = {path: _size(source) for path, source in usable.items() if path not in checkout.tracked}
    found, room = {}, MAX_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[path]) >= 0:
            found[path] = sources[path]
    return found


def is_setting(path: str) -> bool:
    """It says what to install or to run, so a set-up needs it too."""
    return Path(path).name in _SETTINGS


def copy_generated(source: Path, path: str, files: Path, owner: str) -> None:
    """The copy keeps its age, so that a build takes it for older than the sources. Nothing may be running."""
    if not can_attach(files, path, owner) or (files / path).exists():
        return
    for file in _files(source):
        copy = files / path / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.name in _LOCK_FILES:
            copy.write_bytes(_LOGIN.sub(b"", file.read_bytes()))
        else:
            shutil.copy2(file, copy)
            os.utime(copy, ns=(0, file.stat().st_mtime_ns))


def write_setting(text: str, path: str, files: Path, owner: str) -> None:
    """Nothing may be running."""
    if can_attach(files, path, owner) and not (files / path).exists():
        (files / path).parent.mkdir(parents=True, exist_ok=True)
        (files / path).write_bytes(os.fsencode(text))


def old_modules(sources: Mapping[str, Path], files: Path) -> list[str]:
    """The modules of each kind of which no build has made any again. Some are for another Python, and never will be."""
    kinds = ([path for path in sources if pattern.search(path)] for pattern in _MODULES)
    return [path for kind in kinds if all(is_as_copied(sources[each], files / each) for each in kind) for path in kind]


def is_used_as_copied(source: Path, copy: Path) -> bool:
    """For a folder. A copy starts with no time of access, so one that nothing has read can be told apart."""
    if not copy.is_dir() or copy.resolve() != copy:
        return False
    old = [each for each in _files(copy) if is_as_copied(source / each.relative_to(copy), each)]
    cannot_tell = os.statvfs(copy).f_flag & os.ST_NOATIME
    return len(old) == len(_files(copy)) and any(cannot_tell or each.lstat().st_atime_ns for each in old)


def _files(place: Path) -> list[Path]:
    below = (Path(folder, name) for folder, _, names in os.walk(place) for name in names if not name.startswith("."))
    return [path for path in (below if place.is_dir() else [place]) if path.is_file() and not path.is_symlink()]


def _size(place: Path) -> int:
    return sum(path.stat().st_size for path in _files(place))
