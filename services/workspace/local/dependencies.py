"""Finds what lies untracked in the user's checkout and a sandbox needs: dependency folders and build output."""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from wakeline.services.kit.paths import matches, parent, upwards
from wakeline.services.workspace.local.user_checkout import UserCheckout, children

_PACKAGES = re.compile(r"(^|/)(node_modules|__pypackages__|\.yarn/(cache|unplugged))$")
_MAY_HOLD_ENVIRONMENTS = re.compile(r"^\.|env|conda")
MAX_COPIED_BYTES = 500_000_000
# Only names that builds give are listed. Any other ignored file may be local settings, with secrets.
_WITHOUT_CODE = re.compile(
    r"_*(scm_)?version_*\.pyi?|\w[\w.+-]*\.egg-info/|\.pnp\.(cjs|loader\.mjs|data\.json)|install-state\.gz"
)
_GENERATED = re.compile(rf"{_WITHOUT_CODE.pattern}|\w+_pb2(_grpc)?\.pyi?|\w+\.pb\.go|\w[\w.+-]*\.(so(\.\d+)*|node|mo)")
LOCK_FILES = ("Gemfile.lock", "gems.locked", "Cargo.lock", "go.sum")
PINS_AND_LOCKS = (
    *LOCK_FILES,
    *(".python-version", ".nvmrc", ".node-version", ".ruby-version", ".tool-versions", "rust-toolchain"),
    *("rust-toolchain.toml", "gradle-wrapper.jar", "maven-wrapper.jar"),
)
"""These say what to install or to run, so a set-up needs them too."""


def find_dependencies(checkout: UserCheckout, named: Collection[str] = ()) -> list[str]:
    """Folders such as `.venv` and `node_modules`, and the ignored ones among `named`, which build settings name."""
    found = {each for path in checkout.untracked for each in _installed_at(checkout.root, path)}
    vendored = [path for path in checkout.untracked if Path(path).name == "vendor"]
    # One that is not ignored is uncommitted work, which the delivered branch would lack.
    found |= set(checkout.ignores([*vendored, *named]))
    # Another base than the checkout's HEAD may track such a folder, and then its own files count.
    found = {path for path in found if path not in checkout.folders and path not in checkout.tracked}
    outermost = (path for path in found if found.isdisjoint(upwards(parent(path))))
    return sorted(path for path in outermost if (checkout.root / path).is_dir())


def find_generated(checkout: UserCheckout, visible: Sequence[str], more: Mapping[str, Path]) -> dict[str, Path]:
    """Ignored build output, lock files, `visible` files and `more`, as far as they fit: each path with its source."""
    ignored, wanted = checkout.ignored, _GENERATED
    if checkout.clone.repository.hidden_future:
        # The user's builds are of today's code.
        wanted, more = _WITHOUT_CODE, {path: more[path] for path in more if _WITHOUT_CODE.fullmatch(Path(path).name)}
    named = [path.rstrip("/") for path in ignored if wanted.fullmatch(Path(path).name + "/" * path.endswith("/"))]
    named += [path for path in ignored if not path.endswith("/") and any(matches(path, each) for each in visible)]
    named += [path for path in ignored if Path(path).name in PINS_AND_LOCKS and not path.endswith("/")]
    sources = {**more, **{path: checkout.root / path for path in named}}
    sources = {path: source for path, source in sources.items() if path not in checkout.tracked}
    usable = {path: source for path, source in sources.items() if source.exists() and not source.is_symlink()}
    sizes = {path: sum(file.stat().st_size for file in regular_files(source)) for path, source in usable.items()}
    found, room = {}, MAX_COPIED_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[path]) >= 0:
            found[path] = sources[path]
    return found


def regular_files(place: Path) -> list[Path]:
    below = (Path(folder, name) for folder, _, names in os.walk(place) for name in names if not name.startswith("."))
    return [path for path in (below if place.is_dir() else [place]) if path.is_file() and not path.is_symlink()]


def _installed_at(root: Path, path: str, depth: int = 2) -> Iterator[str]:
    """Tools keep several environments in one folder, such as `.tox/py312` or `.pixi/envs/default`."""
    folder = root / path
    if _PACKAGES.search(path) or is_environment(folder):
        yield path
    elif depth and _MAY_HOLD_ENVIRONMENTS.search(folder.name) and not os.path.lexists(folder / ".git"):
        for child in () if folder.is_symlink() else children(folder):
            yield from _installed_at(root, f"{path}/{child.name}", depth - 1)


def is_virtualenv(folder: Path) -> bool:
    return os.access(folder / "pyvenv.cfg", os.R_OK)


def is_conda(folder: Path) -> bool:
    return os.access(folder / "conda-meta", os.R_OK)


def is_environment(folder: Path) -> bool:
    return is_virtualenv(folder) or is_conda(folder)


def is_for_setup(checkout: UserCheckout, path: str) -> bool:
    """Whether a set-up gets a copy of this dependency folder. It gets no environment of tox, nox or conda."""
    folder = checkout.root / path
    return not is_environment(folder) or (is_virtualenv(folder) and parent(path) in checkout.folders)


def can_attach(files: Path, dependency: str, owner: str) -> bool:
    """Whether a mount or a copy can go there without following an agent's link. No sandbox may be running."""
    place = files / dependency
    is_blocked = any(each.is_file() for each in (place, *place.parents))
    return place.resolve() == place and (files / owner).is_dir() and not is_blocked


def copy(source: Path, target: Path, leave_out: Collection[Path] = ()) -> None:
    """Copies a file, a link or a folder. No link is followed, and sockets and pipes are left out."""
    unwanted = set(map(str, leave_out))

    def ignore(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if f"{folder}/{name}" in unwanted or _is_special(f"{folder}/{name}")]

    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=ignore)
    elif not _is_special(str(source)):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)


def is_as_copied(original: Path, copy: Path) -> bool:
    try:
        return copy.lstat().st_mtime_ns == original.lstat().st_mtime_ns
    except OSError:
        return False


def _is_special(path: str) -> bool:
    return stat.S_IFMT(os.lstat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def repoint(copied: Path, root: Path, files: Path) -> None:
    """Rewrites the checkout's path in a copied virtualenv, or with no sandbox tests would import the user's files."""
    if is_virtualenv(copied):
        patterns = ("bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "__editable__*.py")))
        for path in (path for pattern in patterns for path in copied.glob(pattern)):
            if path.is_file() and not path.is_symlink() and b"\0" not in (content := path.read_bytes()):
                path.write_bytes(content.replace(bytes(root), bytes(files)))
