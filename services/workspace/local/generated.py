"""What a build left ignored among the checkout's sources, and without which they cannot be imported.

The ignored files that the user has chosen to show are treated in the same way.
"""

import re
import shutil
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local.dependencies import can_attach

MAX_BYTES = 500_000_000
# Only names that builds give are listed. Any other ignored file may be local settings, with secrets.
_GENERATED = re.compile(
    r"(_*(scm_)?version_*\.pyi?|\w+_pb2(_grpc)?\.pyi?|\w+\.pb\.go|\w[\w.+-]*\.(so(\.\d+)*|node|mo|egg-info/))"
)
_MODULES = (re.compile(r"\.(cpython-[^/]*\.so|abi3\.so|node)$"), re.compile(r"(_pb2\.py|\.pb\.go)$"))


def find_generated(clone: Clone, visible: Sequence[str]) -> list[str]:
    """Folders that are ignored as a whole, such as `build/`, are not entered."""
    root, base = clone.user.folder, clone.repository.base_tree
    ignored = clone.user.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    named = [path.rstrip("/") for path in ignored if _GENERATED.fullmatch(Path(path).name + "/" * path.endswith("/"))]
    named += [path for path in ignored if not path.endswith("/") and any(fnmatchcase(path, each) for each in visible)]
    tracked = clone.entries(base) if named else {}
    sizes = {path: _size(root / path) for path in named if path not in tracked and not (root / path).is_symlink()}
    found, room = [], MAX_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[path]) >= 0:
            found.append(path)
    return found


def copy_generated(root: Path, path: str, files: Path) -> None:
    """The copy keeps its age, so that a build takes it for older than the sources. Nothing may be running."""
    if can_attach(files, path) and not (files / path).exists():
        for source in _files(root / path):
            copy = files / source.relative_to(root)
            copy.parent.mkdir(exist_ok=True)
            shutil.copy2(source, copy)


def old_builds(root: Path, paths: Sequence[str], files: Path) -> list[str]:
    """The modules of each kind of which no build has made any again. Some are for another Python, and never will be."""
    kinds = ([path for path in paths if pattern.search(path)] for pattern in _MODULES)
    return [path for kind in kinds if all(_is_as_copied(root / each, files / each) for each in kind) for path in kind]


def _is_as_copied(original: Path, copy: Path) -> bool:
    try:
        return copy.lstat().st_mtime_ns == original.lstat().st_mtime_ns
    except OSError:
        return False


def _files(place: Path) -> list[Path]:
    inside = [path for path in place.iterdir() if not path.name.startswith(".")] if place.is_dir() else [place]
    return [path for path in inside if path.is_file() and not path.is_symlink()]


def _size(place: Path) -> int:
    return sum(path.stat().st_size for path in _files(place))
