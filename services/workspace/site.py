"""A workspace's folder on the host, and how a sandbox of each kind is put around it. Every method blocks."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.contracts.settings import SandboxKind
from wakeline.services.workspace import caches, dependencies, generated, inside, proxy, toolchains
from wakeline.services.workspace.bubblewrap import Covers, Mount, bubblewrap
from wakeline.services.workspace.clone import ONLY_LINE_ENDINGS, Clone
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git import NO_USER_CONFIG
from wakeline.services.workspace.layers import Layer
from wakeline.services.workspace.surroundings import PYTHON, Surroundings

MAX_FILE_BYTES = 10_000_000
LITTER = (
    *("__pycache__/", "*.py[co]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/"),
    *(".coverage", ".coverage.*", "*.egg-info/", ".venv/", "node_modules/", ".nyc_output/", ".eslintcache"),
    *(".DS_Store", "**/target/debug/", "**/target/release/", "**/target/.rustc_info.json", "**/target/CACHEDIR.TAG"),
)
_UNATTENDED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    # A .pyc is trusted if its source has the same size and second, which a quick edit can leave unchanged.
    "PYTHONDONTWRITEBYTECODE": "1",
    # These would try the network before using what is installed.
    "UV_NO_SYNC": "1",
    "npm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # An install that needs no registry would still be refused a host for these, and a person would be asked.
    "npm_config_audit": "false",
    "DO_NOT_TRACK": "1",
    # The cache and the virtualenv are different mounts, which no hard link can cross.
    "UV_LINK_MODE": "copy",
    **NO_USER_CONFIG,
}
_OURS = Path("/run/wakeline")
_RUNNER = Path(inside.__file__).parent
_PACKAGE = Path(*inside.__name__.split("."))
_STAND_IN_FOR_ROOT = 1000


@dataclass(frozen=True)
class Fittings:
    """What a sandbox is to have besides its tree."""

    layer: Layer | None = None
    for_setup: bool = False
    """The sandbox is to make a layer, so what it installs is kept."""
    for_services: bool = False
    online: bool = False


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    """Starts the runner."""
    environ: dict[str, str]
    root: Path
    """Where the files are, as seen from inside."""


class Site:
    def __init__(self, path: Path, clone: Clone, surroundings: Surroundings, kind: SandboxKind) -> None:
        self.path = path
        self.files = path / "files"
        self.confined = kind != "none"
        self._clone = clone
        self._around = surroundings
        self._checkout = Path(clone.repository.root)
        home = toolchains.user_home(surroundings.environ)
        self._home = Path("/home/wakeline") if self.confined and home == Path("/") else home
        self._borrowed: list[str] = []

    def prepare(self, tree: str, branch: str, fittings: Fittings) -> Launch:
        """Renew everything but the files. Nothing may be running in the workspace."""
        for name in ("home", "tmp", "listing", "etc", "files/.git"):
            remove_folder(self.path / name)
            (self.path / name).mkdir()
        layer = fittings.layer
        origin = layer.path / "files" if layer else self._checkout
        installed = layer.dependencies if layer else self._around.dependencies
        attached = [path for path in installed if dependencies.can_attach(self.files, path)]
        self._copy_products(fittings)
        self._make_git_folders(tree, branch, [*attached, *self._borrowed])
        environ = self._environ(origin, attached, fittings)
        if self.confined:
            return self._confine(origin, attached, environ, fittings)
        return self._leave_open(attached, environ)

    def is_generated(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{each}/") for each in self._borrowed)

    def _copy_products(self, fittings: Fittings) -> None:
        self._borrowed = [] if fittings.for_setup else list(self._around.generated)
        if layer := fittings.layer:
            for path in layer.products:
                if dependencies.can_attach(self.files, path) and not (self.files / path).exists():
                    dependencies.copy(layer.path / "files" / path, self.files / path)
        for path in self._borrowed:
            generated.copy_generated(self._checkout, path, self.files)
        self._borrowed += layer.products if layer else ()

    def _make_git_folders(self, tree: str, branch: str, borrowed: Sequence[str]) -> None:
        """`listing` tells the runner what is ignored. `.git` is the agent's to use, and is never read again."""
        clone, own = self._clone, self.files / ".git"
        ignored = [*LITTER, *("/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in borrowed)]
        version = "1\n[extensions]\nobjectFormat = sha256" if clone.object_format == "sha256" else "0"
        for folder in (self.path / "listing", own):
            for name in ("objects/info", "refs/heads", "info"):
                (folder / name).mkdir(parents=True)
            (folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
            (folder / "config").write_text(
                f"[core]\nrepositoryFormatVersion = {version}\n[user]\nname = Wakeline\nemail = wakeline@localhost\n"
            )
            (folder / "info/exclude").write_bytes(os.fsencode("\n".join(ignored)))
            (folder / "info/attributes").write_text(ONLY_LINE_ENDINGS)
        if (clone.path / "shallow").exists():
            shutil.copy(clone.path / "shallow", own)
        head = clone.repository.base_commit
        if tree != clone.repository.base_tree:
            head = clone.commit(tree, head, "Work so far")
        if head:
            (own / "refs/heads" / branch).parent.mkdir(parents=True, exist_ok=True)
            (own / "refs/heads" / branch).write_text(f"{head}\n")
            clone.git.using(GIT_INDEX_FILE=str(own / "index")).run("read-tree", head)
        objects = _OURS / "objects" if self.confined else clone.path / "objects"
        (own / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")

    def _confine(self, origin: Path, attached: Sequence[str], environ: dict[str, str], fittings: Fittings) -> Launch:
        root = self._checkout
        mounts = [
            Mount(self.path / "tmp", Path("/tmp"), "write"),
            *(Mount(path, path) for path in self._around.toolchains),
            *self._caches(fittings),
            Mount(self.files, root, "write"),
            Mount(self._clone.path / "objects", _OURS / "objects"),
            Mount(self.path / "listing", _OURS / "listing"),
            Mount(_RUNNER, _OURS / _PACKAGE),
        ]
        mounts.insert(1, self._home_folder(fittings.layer, mounts))
        # A set-up may remove a dependency folder, which cannot be done to a mount.
        if attached and (fittings.for_setup or not self._around.has_overlays):
            self._copy_dependencies(origin, attached)
        else:
            mounts += [Mount(origin / path, root / path, "copy") for path in attached]
        # PostgreSQL, for one, refuses to run as root, or as a user that /etc/passwd lacks.
        uid = (os.getuid() or _STAND_IN_FOR_ROOT) if fittings.for_services else None
        if uid:
            mounts += self._account(uid, environ)
        (empty := self.path / "etc/empty").touch()
        covers = Covers([self._around.hidden, *self._around.credentials], empty)
        environ |= {"TMPDIR": "/tmp", **(proxy.VARIABLES if fittings.online else {})}
        return Launch([*bubblewrap(mounts, covers, uid), *self._runner(_OURS, root, _OURS / "listing")], environ, root)

    def _home_folder(self, layer: Layer | None, mounts: Sequence[Mount]) -> Mount:
        own = self.path / "home"
        if layer is None:
            # Left to itself, pnpm would start a store on the repository's mount.
            (own / ".config/pnpm").mkdir(parents=True)
            (own / ".config/pnpm/rc").write_text(f"store-dir={self._home / caches.PNPM_STORE}\n")
            return Mount(own, self._home, "write")
        kept = layer.path / "home"
        below = [kept / each.target.relative_to(self._home) for each in mounts if self._home in each.target.parents]
        if any(place.resolve() != place for place in below):
            raise OSError("the set-up put a link in the place of a toolchain or a cache")
        if self._around.has_overlays:
            return Mount(kept, self._home, "copy")
        own.rmdir()
        dependencies.copy(kept, own)
        return Mount(own, self._home, "write")

    def _caches(self, fittings: Fittings) -> Iterator[Mount]:
        for cache in self._around.caches:
            target, name = self._home / cache.place, cache.place.replace("/", "_")
            if not self._around.has_overlays:
                # A set-up has to write to its caches, so it fills its own.
                if cache.works_read_only and not (fittings.for_setup or fittings.layer):
                    yield Mount(cache.source, target)
            elif fittings.for_setup:
                keep = self.path / "caches" / name, self.path / "work" / name
                for folder in keep:
                    folder.mkdir(parents=True, exist_ok=True)
                yield Mount(cache.source, target, "copy", keep=keep)
            else:
                added = fittings.layer and fittings.layer.path / "caches" / name
                yield Mount(cache.source, target, "copy", above=added if added and added.is_dir() else None)

    def _account(self, uid: int, environ: dict[str, str]) -> list[Mount]:
        name = environ["USER"] = (os.getuid() and environ.get("USER")) or "wakeline"
        lines = {"passwd": f"{name}:x:{uid}:{uid}::{self._home}:/bin/bash\n", "group": f"{name}:x:{uid}:\n"}
        for file, line in lines.items():
            (self.path / "etc" / file).write_bytes(os.fsencode(line) + Path("/etc", file).read_bytes())
        return [Mount(self.path / "etc" / file, Path("/etc", file)) for file in lines]

    def _copy_dependencies(self, origin: Path, attached: Sequence[str]) -> list[str]:
        """Gives those that were copied now. A copy stays for as long as it comes from the same place."""
        note = self.path / "origin"
        moved = note.exists() and note.read_bytes() != bytes(origin)
        missing = [path for path in attached if moved or not any((self.files / path).glob("*"))]
        for path in missing:
            remove_folder(self.files / path)
            leave_out = [self._around.hidden, *self._around.credentials]
            dependencies.copy((origin / path).resolve(), self.files / path, leave_out)
        note.write_bytes(bytes(origin))
        return missing

    def _leave_open(self, attached: Sequence[str], environ: dict[str, str]) -> Launch:
        for path in self._copy_dependencies(self._checkout, attached):
            dependencies.repoint(self.files / path, self._checkout, self.files)
        environ |= {"TMPDIR": str(self.path / "tmp"), **caches.variables(self._around.environ)}
        if active := self._around.environ.get("VIRTUAL_ENV"):
            sources = dependencies.editable_paths(Path(active), self._checkout)
            environ |= {"PYTHONPATH": os.pathsep.join(str(self.files / path) for path in sources)} if sources else {}
        library = _RUNNER.parents[len(_PACKAGE.parts) - 1]
        return Launch(self._runner(library, self.files, self.path / "listing"), environ, self.files)

    def _environ(self, origin: Path, attached: Sequence[str], fittings: Fittings) -> dict[str, str]:
        checkout, given, here = self._checkout, self._around.environ, self._clone.repository.folder
        root = checkout if self.confined else self.files
        own = dependencies.program_folders(origin, attached, here)
        to_come = [str(Path(here, name)) for name in (".venv/bin", "node_modules/.bin")] if fittings.for_setup else []
        path = [
            root / folder.relative_to(checkout) if folder.is_relative_to(checkout) else folder
            for folder in (*(checkout / name for name in (*own, *to_come)), *toolchains.search_path(given))
        ]
        environ = {**_UNATTENDED, **toolchains.variables(given), "PATH": os.pathsep.join(map(str, path))}
        environ |= {"HOME": str(self._home), "pnpm_config_store_dir": str(self._home / caches.PNPM_STORE)}
        virtualenvs = [root / Path(name).parent for name in own if dependencies.is_virtualenv((origin / name).parent)]
        # One that is active outside the repository is read-only, so a set-up must not be sent there.
        if active := virtualenvs[0] if virtualenvs else not fittings.for_setup and given.get("VIRTUAL_ENV"):
            environ["VIRTUAL_ENV"] = str(active)
        return environ

    def _runner(self, library: Path, root: Path, listing: Path) -> list[str]:
        start = f"import sys; sys.path.append({str(library)!r}); from {inside.__name__}.runner import main; main()"
        options = {
            "root": str(root),
            "folder": self._clone.repository.folder,
            "listing": str(listing),
            "algorithm": self._clone.object_format,
            "max_bytes": MAX_FILE_BYTES,
        }
        return [str(PYTHON), "-I", "-S", "-B", "-X", "utf8", "-c", start, json.dumps(options)]
