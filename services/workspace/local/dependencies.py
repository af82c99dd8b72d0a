"""The installed dependencies that lie untracked in the user's checkout, such as `.venv` and `node_modules`."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.program import Git


def find_dependencies(clone: Clone) -> list[str]:
    untracked = (path.rstrip("/") for path in clone.user.records("ls-files", "-z", "--others", "--directory"))
    found = [path for path in untracked if _holds_dependencies(clone.user, path)]
    # Another base than the checkout's HEAD may track such a folder, and then its own files count.
    return [path for path in found if clone.git.resolve(f"{clone.repository.base_tree}:{path}") is None]


def is_virtualenv(folder: Path) -> bool:
    return os.access(folder / "pyvenv.cfg", os.R_OK)


def _holds_dependencies(checkout: Git, path: str) -> bool:
    folder = checkout.folder / path
    if folder.name == "vendor" and folder.is_dir():
        # One that is not ignored is uncommitted work, which the delivered branch would lack.
        return bool(checkout.text("check-ignore", "--", path, ok=(0, 1)))
    return (folder.name == "node_modules" and folder.is_dir()) or is_virtualenv(folder)


def program_folders(root: Path, dependencies: Iterable[str], folder: str) -> list[str]:
    """The folders for PATH that belong to the working directory or to one above it, the nearest first."""
    above = [path for path in dependencies if Path(folder).is_relative_to(Path(path).parent)]
    above.sort(key=lambda path: (-path.count("/"), Path(path).name != ".venv"))
    return [f"{path}/{name}" for path in above for name in ("bin", ".bin") if (root / path / name).is_dir()]


def can_attach(files: Path, dependency: str) -> bool:
    """A mount or a copy must not follow a link that an agent made. Call this while nothing runs in the workspace."""
    place = files / dependency
    return place.resolve() == place and place.parent.is_dir() and not place.is_file()


def copy(source: Path, target: Path, leave_out: Collection[Path] = ()) -> None:
    """A file, a link or a folder. No link is followed, and sockets and pipes are left out."""
    unwanted = set(map(str, leave_out))

    def ignore(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if f"{folder}/{name}" in unwanted or _is_special(f"{folder}/{name}")]

    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=ignore)
    elif not _is_special(str(source)):
        shutil.copy2(source, target, follow_symlinks=False)


def _is_special(path: str) -> bool:
    return stat.S_IFMT(os.lstat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def repoint(copied: Path, root: Path, files: Path) -> None:
    """With no sandbox, a virtualenv's copy is pointed at the workspace, or tests would run the original."""
    if is_virtualenv(copied):
        patterns = ("bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "__editable__*.py")))
        for path in (path for pattern in patterns for path in copied.glob(pattern)):
            if path.is_file() and not path.is_symlink() and b"\0" not in (content := path.read_bytes()):
                path.write_bytes(content.replace(bytes(root), bytes(files)))


def editable_paths(virtualenv: Path, root: Path) -> list[Path]:
    """The folders of the checkout that a virtualenv outside it imports from, relative to the checkout."""
    listings = virtualenv.glob("lib/*/site-packages/*.pth")
    paths = [Path(line) for listing in listings for line in listing.read_text(errors="replace").splitlines()]
    return [path.relative_to(root) for path in paths if path.is_relative_to(root)]


def copied_projects(virtualenv: Path) -> Iterator[Path]:
    """The folders that were installed into it without `-e`."""
    for note in virtualenv.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            origin = json.loads(note.read_bytes())
            if not origin["dir_info"].get("editable"):
                yield Path(unquote(origin["url"]).removeprefix("file://"))
